#pragma once

#include <optional>
#include <string>
#include <string_view>

// Python's literals as JSON text: strings, decimal numbers, True, False and None (also as JSON
// spells them), lists, tuples and dicts. Nothing for anything else.
namespace tokenmill {

std::optional<std::string> python_literal_to_json(std::string_view source);

// "(a=1, b='x')" gives an object.
std::optional<std::string> python_keywords_to_json(std::string_view source);

}  // namespace tokenmill
