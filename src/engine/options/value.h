#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/json_fwd.h"

namespace tokenmill::options {

// One of the words that an option takes.
struct Choice {
  template <class Enum>
  Choice(const char* name, Enum enumerator, std::string_view remark = {})
      : word(name), code(static_cast<int>(enumerator)), note(remark) {}
  Choice(const char* name) : word(name) {}

  std::string_view word;
  int code = 0;
  std::string_view note;  // For the log, if the word is not taken literally.
};

enum class Kind {
  boolean,
  integer,
  size,  // An integer that may end in k, m, g, t (powers of 1000) or K, M, G, T (of 1024).
  number,
  text,
  choice,
  words,      // Strings, each an argument of its own.
  records,    // The same, but an item may also be an object, which is kept as its JSON text.
  json_list,  // Strings, as one JSON array.
  json_object,
  json,
};

struct ValueType {
  Kind kind = Kind::text;
  // For numeric kinds; both ends are valid.
  double least = 0;
  double most = INT32_MAX;
  // A numeric kind takes these words as well, and reads them as their codes.
  std::vector<Choice> choices;
  bool secret = false;       // Never repeated in a message.
  bool may_be_bare = false;  // The flag alone means "not set".
  bool may_be_unset = true;

  bool takes_many() const { return kind == Kind::words || kind == Kind::records; }
  const Choice* find_choice(std::string_view word) const;
};

// A checked value. A choice is held as its word and JSON as its text.
using Value = std::variant<bool, int64_t, double, std::string, std::vector<std::string>>;

// Takes the value itself or its spelling as a string. Throws Error, with `name` for the option.
Value convert(std::string_view name, const ValueType& type, const Json& given);
Value convert_text(std::string_view name, const ValueType& type, std::string_view given);

// As it would be typed, without a shell's quotes.
std::string to_text(const ValueType& type, const Value& value);

// The words of a choice, with commas between them.
std::string list_choices(const ValueType& type);

// All three are text, and `object` and `value` JSON.
std::string with_member(std::string_view object, const std::string& key, std::string_view value);

}  // namespace tokenmill::options
