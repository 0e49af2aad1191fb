#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/parsers/reply_part.h"

namespace tokenmill {

// Gathers what the parsers find, in as few parts as it can.
class ReplyWriter {
 public:
  void add_reasoning(std::string_view text) { add(ReplyPart::Kind::reasoning, text); }
  void add_content(std::string_view text) { add(ReplyPart::Kind::content, text); }
  void add_arguments(std::string_view text) { add(ReplyPart::Kind::tool_call, text); }

  void open_call(std::string name) {
    parts_.push_back(
        {.kind = ReplyPart::Kind::tool_call, .call_index = calls_++, .name = std::move(name)});
  }

  int calls() const { return calls_; }
  std::vector<ReplyPart> take() { return std::exchange(parts_, {}); }

 private:
  void add(ReplyPart::Kind kind, std::string_view text) {
    if (text.empty()) return;
    if (parts_.empty() || parts_.back().kind != kind) {
      const int call_index = kind == ReplyPart::Kind::tool_call ? calls_ - 1 : 0;
      parts_.push_back({.kind = kind, .call_index = call_index});
    }
    parts_.back().text += text;
  }

  std::vector<ReplyPart> parts_;
  int calls_ = 0;
};

}  // namespace tokenmill
