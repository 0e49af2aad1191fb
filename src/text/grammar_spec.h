#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tokenmill {

// What a request's output must look like.
struct GrammarSpec {
  enum class Kind : uint8_t {
    json_schema,     // `text` is the schema.
    json_object,     // Any JSON object.
    regex,           // `text` must match the whole output.
    choice,          // One of `choices`.
    grammar,         // `text` is EBNF from `root`, or Lark from `start`.
    structural_tag,  // `text` is JSON: {"structures": [{begin, schema, end}], "triggers": [...]}
  };

  Kind kind = Kind::json_object;
  std::string text;
  std::vector<std::string> choices;

  // What may stand between JSON's tokens. By default, a bounded run of whitespace.
  std::string whitespace_pattern;
  bool disable_any_whitespace = false;

  // If set, such as to "</think>", the output is free up to and including this text, and cannot end
  // before it. A few line breaks may follow, and then the constraint holds.
  std::string free_until;

  // The request's field that errors name.
  std::string field;

  bool operator==(const GrammarSpec&) const = default;
};

}  // namespace tokenmill
