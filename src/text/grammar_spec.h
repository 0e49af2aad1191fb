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

  // An object that lists its properties gets no others unless it sets additionalProperties. By
  // default a schema with oneOf, or that merges objects, is exempt.
  bool disable_additional_properties = false;

  // Free text before the constraint, for reasoning. It runs up to and including one of `ends`, such
  // as "</think>", and the output cannot end inside it. JSON may follow a blank line. With
  // `begins`, the model may leave it out, and otherwise opens it with one of them.
  struct Prelude {
    std::vector<std::string> begins;
    std::vector<std::string> ends;  // Empty for no prelude.
    bool operator==(const Prelude&) const = default;
  };
  Prelude prelude;

  // The request's field that errors name.
  std::string field;

  bool operator==(const GrammarSpec&) const = default;
};

}  // namespace tokenmill
