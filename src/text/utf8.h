#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tokenmill {

inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

// The first character of some bytes, or as much of one as is there.
struct Utf8Prefix {
  enum class Kind { complete, unfinished, invalid };
  Kind kind;
  size_t size;
};

// `bytes` must not be empty.
Utf8Prefix first_character(std::string_view bytes);

// How many bytes at the end begin a character without finishing it.
size_t unfinished_tail(std::string_view bytes);

// Each broken character becomes one U+FFFD, as in Python and Rust.
std::string replace_invalid_utf8(std::string_view bytes);

// By Unicode's rules, as Python's str.lower. Throws Error if `text` is not UTF-8.
std::string to_lowercase(std::string_view text);

}  // namespace tokenmill
