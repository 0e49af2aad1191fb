#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/parsers/call_list_reader.h"
#include "text/parsers/reasoning.h"
#include "text/parsers/reply_part.h"
#include "text/parsers/tool_formats.h"

namespace tokenmill {

// What to look for in a reply. With neither format, all of it is content.
struct ReplySyntax {
  const ReasoningFormat* reasoning = nullptr;
  ReasoningState reasoning_start = ReasoningState::over;
  const ToolFormat* tool_format = nullptr;
  ToolSignatures tools;
  std::string named_tool;  // For named_tool_format().

  // The formats' fixed texts. Those that are special tokens must not be skipped in decoding.
  std::vector<std::string_view> marks() const;
};

// Splits a model's text into reasoning, content and tool calls as it comes, in linear time. The
// joined parts are the same however the text was divided. What only looked like a call is content,
// and so is text between calls unless it is all space.
class ReplyParser {
 public:
  // `syntax` must outlive this.
  explicit ReplyParser(const ReplySyntax& syntax);
  ReplyParser(const ReplyParser&) = delete;
  ReplyParser& operator=(const ReplyParser&) = delete;

  std::vector<ReplyPart> push(std::string_view text);

  // Takes the last of the text. `is_cut` if a limit or a stop string ended it, not the model.
  std::vector<ReplyPart> finish(std::string_view text, bool is_cut);

  bool has_calls() const { return reply_.calls() > 0; }
  bool has_unfinished_call() const { return has_unfinished_call_; }

 private:
  // Space is held back at the start and after calls, in case a call comes next.
  enum class Stage : uint8_t { start, after_calls, content, calls };

  void parse();
  bool advance();
  bool read_space();
  bool read_content();
  bool read_calls();
  void begin_calls();

  const ReplySyntax& syntax_;
  Scanner text_;
  ReplyWriter reply_;
  std::optional<ReasoningParser> reasoning_;
  std::optional<CallListReader> calls_;
  Stage stage_ = Stage::start;
  bool has_unfinished_call_ = false;
};

}  // namespace tokenmill
