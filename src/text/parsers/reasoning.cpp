#include "text/parsers/reasoning.h"

#include <algorithm>

#include "base/strings.h"
#include "text/parsers/format_lookup.h"

namespace tokenmill {

const ReasoningFormat& find_reasoning_format(std::string_view name) {
  static const std::vector<ReasoningFormat> formats = {
      {.names = {"deepseek_r1"},
       .begins = {"<think>"},
       .ends = {"</think>"},
       .usual_start = ReasoningState::under_way},
      {.names = {"qwen3", "deepseek_v3", "glm45"},
       .begins = {"<think>"},
       .ends = {"</think>"},
       .usual_start = ReasoningState::may_begin},
      {.names = {"granite"},
       .begins = {"Here is my thought process:", "Here's my thought process:"},
       .ends = {"Here is my response:", "Here's my response:"},
       .usual_start = ReasoningState::may_begin},
  };
  return find_format(formats, name, "--reasoning-parser");
}

std::optional<ReasoningState> ReasoningFormat::state_set_by(std::string_view prompt) const {
  const auto is_last = [text = trim(prompt)](std::string_view marker) {
    return text.ends_with(marker);
  };
  if (std::ranges::any_of(ends, is_last)) return ReasoningState::over;
  if (std::ranges::any_of(begins, is_last)) return ReasoningState::under_way;
  return std::nullopt;
}

ReasoningState ReasoningFormat::state_after(std::string_view reply) const {
  const auto occurs = [reply](std::string_view marker) {
    return reply.find(marker) != std::string_view::npos;
  };
  const bool is_open = std::ranges::any_of(begins, occurs) && std::ranges::none_of(ends, occurs);
  return is_open ? ReasoningState::under_way : ReasoningState::over;
}

bool ReasoningParser::read(Scanner& text, ReplyWriter& reply) {
  if (state_ != ReasoningState::over && at_start_ && !read_beginning(text)) return false;
  if (state_ == ReasoningState::over) return true;
  text.take_until(format_.ends);
  reply.add_reasoning(text.release());
  if (text.accept(format_.ends) != Outcome::found) return false;
  text.release();
  state_ = ReasoningState::over;
  return true;
}

// A model may write the marker although its prompt has done so.
bool ReasoningParser::read_beginning(Scanner& text) {
  if (!text.skip_space()) return false;
  const Outcome begin = text.accept(format_.begins);
  if (begin == Outcome::waiting) return false;
  if (begin == Outcome::found) {
    text.release();
    state_ = ReasoningState::under_way;
  } else if (state_ == ReasoningState::may_begin) {
    state_ = ReasoningState::over;
  }
  at_start_ = false;
  return true;
}

}  // namespace tokenmill
