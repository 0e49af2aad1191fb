#include "frontend/json_fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill {
namespace {

template <class Number>
std::optional<Number> number_in_string(const Json& value) {
  std::string_view text = trim(value.get_ref<const std::string&>());
  if (text.starts_with('+')) text.remove_prefix(1);
  return parse_number<Number>(text);
}

std::optional<double> to_number(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (!value.is_string()) return std::nullopt;
  const auto number = number_in_string<double>(value);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<int64_t> to_integer(const Json& value) {
  if (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>())) {
    return std::nullopt;
  }
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_string()) {
    if (const auto exact = number_in_string<int64_t>(value)) return exact;
  }
  const std::optional<double> number = to_number(value);
  if (!number || std::trunc(*number) != *number || std::abs(*number) >= 0x1p63) return std::nullopt;
  return static_cast<int64_t>(*number);
}

std::string describe(const Json& value) {
  constexpr size_t kLongestQuote = 40;
  if (value.is_array()) return "a list";
  if (value.is_object()) return "an object";
  const bool is_long =
      value.is_string() && value.get_ref<const std::string&>().size() > kLongestQuote;
  return is_long ? "a string" : dump_json(value);
}

}  // namespace

Field::Field(const Json* value, std::string path)
    : value_(value != nullptr && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

const Json& Field::json() const {
  if (!*this) throw MalformedRequest(path_, "'{}' is required.", path_);
  return *value_;
}

bool Field::is_string() const { return *this && value_->is_string(); }

bool Field::is_list() const { return *this && value_->is_array(); }

Field Field::operator[](std::string_view key) const {
  const Json* member = nullptr;
  if (object() != nullptr) {
    const auto entry = value_->find(std::string(key));
    if (entry != value_->end()) member = &*entry;
  }
  return Field(member, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key));
}

size_t Field::size() const {
  if (*this && !is_list()) refuse("a list");
  return *this ? value_->size() : 0;
}

Field Field::item(size_t index) const {
  return Field(&json().at(index), fmt::format("{}[{}]", path_, index));
}

const Json* Field::object() const {
  if (*this && !value_->is_object()) refuse("an object");
  return value_;
}

const Json* Field::list_of_objects() const {
  for (size_t i = 0; i < size(); ++i) {
    if (!item(i).json().is_object()) item(i).refuse("an object");
  }
  return value_;
}

void Field::refuse(std::string_view expected) const {
  throw MalformedRequest(path_, "'{}' must be {}, got {}.", path_, expected, describe(json()));
}

template <>
bool Field::as() const {
  if (const auto number = to_integer(json()); number == 0 || number == 1) return number == 1;
  if (is_string()) {
    const std::string word = ascii_lower(as<std::string>());
    for (const auto& [yes, no] : std::array<std::pair<const char*, const char*>, 5>{
             {{"true", "false"}, {"yes", "no"}, {"on", "off"}, {"t", "f"}, {"y", "n"}}}) {
      if (word == yes || word == no) return word == yes;
    }
  }
  refuse("true or false");
}

template <>
int Field::as() const {
  const std::optional<int64_t> integer = to_integer(json());
  if (!integer || !std::in_range<int>(*integer)) refuse("an integer that fits in 32 bits");
  return static_cast<int>(*integer);
}

template <>
int64_t Field::as() const {
  const std::optional<int64_t> integer = to_integer(json());
  if (!integer) refuse("an integer that fits in 64 bits");
  return *integer;
}

template <>
double Field::as() const {
  const std::optional<double> number = to_number(json());
  if (!number) refuse("a number");
  return *number;
}

template <>
std::string Field::as() const {
  if (!is_string()) refuse("a string");
  return value_->get<std::string>();
}

template <>
std::vector<int> Field::as() const {
  if (!is_list()) refuse("a list of integers");
  std::vector<int> integers;
  integers.reserve(size());
  for (const Json& value : *value_) {
    const std::optional<int64_t> integer = to_integer(value);
    if (!integer || !std::in_range<int>(*integer)) {
      throw MalformedRequest(path_, "'{}' must hold only 32-bit integers, got {}.", path_,
                             describe(value));
    }
    integers.push_back(static_cast<int>(*integer));
  }
  return integers;
}

// One string stands for a list of one.
template <>
std::vector<std::string> Field::as() const {
  if (is_string()) return {as<std::string>()};
  if (!is_list()) refuse("a string or a list of strings");
  std::vector<std::string> strings;
  strings.reserve(size());
  for (size_t i = 0; i < size(); ++i) strings.push_back(item(i).as<std::string>());
  return strings;
}

}  // namespace tokenmill
