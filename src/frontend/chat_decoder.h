#pragma once

#include <memory>
#include <vector>

#include "frontend/generation_request.h"
#include "text/parsers/reply_part.h"

namespace tokenmill {

struct ReplySyntax;

// What a choice's text has added to its reply.
struct ChatDelta {
  std::vector<ReplyPart> parts;

  // In a choice's last delta: it called tools and was not cut short. OpenAI's "tool_calls".
  bool awaits_tool_results = false;
};

// Splits the text of one request's choices into reasoning, content and tool calls. The parts are
// the same however the text is cut into deltas. A whole reply is one delta, and then each run of
// text and each call is one part.
class ChatDecoder {
 public:
  struct Settings {
    bool shows_reasoning = true;
    bool shows_content = true;  // a forced call has none
    bool parallel_calls = true;
    bool short_call_ids = false;
  };

  ChatDecoder(ReplySyntax syntax, Settings settings);
  ChatDecoder(ChatDecoder&&) noexcept;
  ~ChatDecoder();

  // Call it once for each delta, in order.
  ChatDelta decode(const ChoiceDelta& delta);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tokenmill
