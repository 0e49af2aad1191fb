#pragma once

#include <cstdint>
#include <string>

namespace tokenmill {

// A run of an assistant's reply. Runs come in the order written: reasoning first, then content and
// tool calls, which may alternate. A part that is of the same kind as the one before it goes on
// with that one, unless it opens a call.
struct ReplyPart {
  enum class Kind : uint8_t { reasoning, content, tool_call };

  Kind kind = Kind::content;
  std::string text;  // Of a call, its arguments as JSON. Empty only where a call opens.

  int call_index = 0;  // Among the reply's calls.
  std::string name;    // This and the id are set only where a call opens.
  std::string call_id;

  bool opens_call() const { return !name.empty(); }
  bool operator==(const ReplyPart&) const = default;
};

}  // namespace tokenmill
