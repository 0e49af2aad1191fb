#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "text/parsers/call_readers.h"

namespace tokenmill {

// One piece of a call. Space may come before each.
struct CallElement {
  enum class Kind : uint8_t { mark, optional_mark, name, ignored_word, arguments };

  Kind kind;
  std::string_view mark;
  std::unique_ptr<CallReader> (*make_reader)() = nullptr;
};

// `open`, calls with `separator` between them, and `close`. Without a separator, just one call.
struct CallList {
  std::string_view open;
  std::vector<CallElement> call;
  std::string_view separator;
  std::vector<std::string_view> close;  // Each may be missing.
};

// How a family of models writes its tool calls.
struct ToolFormat {
  std::vector<std::string_view> names;    // For --tool-call-parser.
  std::vector<std::string_view> openers;  // Calls follow one of these, anywhere in a reply.
  bool opener_is_optional = false;        // At the start of a reply.
  std::vector<CallList> lists;            // The first whose `open` comes next applies.
  size_t probation_bytes = 128;           // See PendingCall.
  bool has_short_ids = false;             // Its templates insist on nine letters and digits.

  // Its fixed texts, some of which may be special tokens.
  std::vector<std::string_view> marks() const;
};

// Throws Error, which lists the names.
const ToolFormat& find_tool_format(std::string_view name);

// What a grammar makes any model write: [{"name": ..., "parameters": ...}, ...] for a choice among
// tools, and the arguments alone for a named one.
const ToolFormat& required_tool_format();
const ToolFormat& named_tool_format();

}  // namespace tokenmill
