#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/parsers/reply_writer.h"
#include "text/parsers/scanner.h"

namespace tokenmill {

// Where a model stands as its reply starts.
enum class ReasoningState : uint8_t {
  may_begin,  // It reasons only if the reply opens with a marker.
  under_way,
  over,
};

// How a family of models sets its reasoning apart.
struct ReasoningFormat {
  std::vector<std::string_view> names;  // For --reasoning-parser.
  std::vector<std::string_view> begins;
  std::vector<std::string_view> ends;
  ReasoningState usual_start;

  // The state that a marker at the very end of a prompt sets, if one is there.
  std::optional<ReasoningState> state_set_by(std::string_view prompt) const;

  // The state after the start of a reply, which the model is to go on with.
  ReasoningState state_after(std::string_view reply) const;
};

// Throws Error, which lists the names.
const ReasoningFormat& find_reasoning_format(std::string_view name);

// Takes the reasoning off the front of a reply. It drops the markers and trims nothing.
class ReasoningParser {
 public:
  ReasoningParser(const ReasoningFormat& format, ReasoningState start)
      : format_(format), state_(start) {}

  // True once the reasoning is over. What `text` holds and has left is then the answer.
  bool read(Scanner& text, ReplyWriter& reply);

 private:
  bool read_beginning(Scanner& text);

  const ReasoningFormat& format_;
  ReasoningState state_;
  bool at_start_ = true;
};

}  // namespace tokenmill
