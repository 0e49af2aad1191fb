#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "frontend/json_fields.h"
#include "text/grammar_spec.h"

namespace tokenmill {

// A chat request's tools, and what it wants done with them. It points into the request's body.
struct ChatTools {
  enum class Choice : uint8_t { none, automatic, required, named };

  struct Tool {
    std::string name;
    const Json* parameters = nullptr;
  };

  Choice choice = Choice::none;
  std::vector<Tool> callable;  // just the one, if it is named
  bool parallel = true;

  static bool forces(Choice choice) {
    return choice == Choice::required || choice == Choice::named;
  }
  bool is_forced() const { return forces(choice); }
};

// Throws InvalidRequest.
ChatTools read_chat_tools(const Field& body);

// Holds any model to a forced choice, in named_tool_format() or required_tool_format().
GrammarSpec forced_call_grammar(const ChatTools& tools);

}  // namespace tokenmill
