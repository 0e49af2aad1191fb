#include "engine/options/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill::options {
namespace {

// Python's spelling, which allows a plus sign and underscores. A long double holds every int64_t.
std::optional<long double> parse_decimal(std::string_view text) {
  std::string digits(text.starts_with('+') ? text.substr(1) : text);
  std::erase(digits, '_');
  if (const auto integer = parse_number<int64_t>(digits)) return *integer;
  return parse_number<double>(digits);
}

std::optional<long double> parse_size(std::string_view text) {
  const size_t suffix = std::string_view("kmgtKMGT").find(text.empty() ? ' ' : text.back());
  if (suffix == std::string_view::npos) return parse_decimal(text);
  const auto count = parse_decimal(text.substr(0, text.size() - 1));
  const bool binary = suffix >= 4;
  if (!count || (binary && *count != std::floor(*count))) return std::nullopt;
  return std::round(*count * std::pow(binary ? 1024.0L : 1000.0L, suffix % 4 + 1));
}

class Converter {
 public:
  Converter(std::string_view name, const ValueType& type, const Json& given)
      : name_(name),
        type_(type),
        given_(given),
        text_(given.is_string() ? given.get<std::string>() : dump_json(given)) {}

  bool boolean() const {
    const auto is = [&](std::string_view word) { return equal_ignoring_case(trim(text_), word); };
    if (is("true") || is("1") || is("yes") || is("on")) return true;
    if (is("false") || is("0") || is("no") || is("off")) return false;
    reject("true or false");
  }

  int64_t integer() const {
    const std::string_view text = trim(text_);
    if (const Choice* choice = type_.find_choice(text)) return choice->code;
    const bool is_size = type_.kind == Kind::size;
    const auto number = is_size ? parse_size(text) : parse_decimal(text);
    if (!number || *number != std::floor(*number)) {
      reject(is_size ? "a whole number, or one such as 25.6k or 32K" : "a whole number");
    }
    check_range(*number);
    if (*number > INT64_MAX) reject("a 64-bit number");
    return static_cast<int64_t>(*number);
  }

  double number() const {
    const auto number = parse_decimal(trim(text_));
    const bool may_be_infinite = std::isinf(type_.most);
    if (!number || std::isnan(*number) || (std::isinf(*number) && !may_be_infinite))
      reject("a number");
    check_range(*number);
    return static_cast<double>(*number);
  }

  std::string text() const {
    if (given_.is_structured()) reject("one string");
    return text_;
  }

  std::string choice() const {
    if (const Choice* choice = type_.find_choice(trim(text()))) return std::string(choice->word);
    throw Error("{} {} is not supported: choose from {}", name_, text_, list_choices(type_));
  }

  std::vector<std::string> strings(const Json& list) const {
    std::vector<std::string> items;
    for (const Json& item : list) {
      const bool is_record = item.is_object() && type_.kind == Kind::records;
      if ((item.is_structured() && !is_record) || item.is_null()) reject("a list of strings");
      items.push_back(item.is_string() ? item.get<std::string>() : dump_json(item));
    }
    return items;
  }

  std::vector<std::string> words() const {
    return strings(given_.is_array() ? given_ : Json::array({given_}));
  }

  std::vector<std::string> json_list() const {
    if (given_.is_array()) return strings(given_);
    if (!trim(text_).starts_with('[')) reject(R"(a JSON list such as '["*"]')");
    return strings(parsed());
  }

  std::string json_object() const {
    if (!trim(text_).starts_with('{')) reject(R"(a JSON object such as '{"key": 1}')");
    return dump_json(parsed());
  }

  // Plain words are taken too.
  std::string json() const { return trim(text_).starts_with('{') ? json_object() : text_; }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    if (type_.secret) throw Error("{} must be {}", name_, expected);
    throw Error("{} must be {}, not '{:.80}'", name_, expected, text_);
  }

  void check_range(long double number) const {
    if (number < type_.least) reject(fmt::format("at least {}", type_.least));
    if (number > type_.most) reject(fmt::format("at most {}", type_.most));
  }

  Json parsed() const {
    try {
      return parse_json(text_);
    } catch (const Error& error) {
      throw Error("{}: {}", name_, error.what());
    }
  }

  std::string_view name_;
  const ValueType& type_;
  const Json& given_;
  std::string text_;
};

}  // namespace

const Choice* ValueType::find_choice(std::string_view word) const {
  const auto found = std::ranges::find_if(
      choices, [&](const Choice& choice) { return equal_ignoring_case(choice.word, word); });
  return found == choices.end() ? nullptr : &*found;
}

Value convert(std::string_view name, const ValueType& type, const Json& given) {
  const Converter converter(name, type, given);
  switch (type.kind) {
    case Kind::boolean:
      return converter.boolean();
    case Kind::integer:
    case Kind::size:
      return converter.integer();
    case Kind::number:
      return converter.number();
    case Kind::choice:
      return converter.choice();
    case Kind::words:
    case Kind::records:
      return converter.words();
    case Kind::json_list:
      return converter.json_list();
    case Kind::json_object:
      return converter.json_object();
    case Kind::json:
      return converter.json();
    case Kind::text:
      break;
  }
  return converter.text();
}

Value convert_text(std::string_view name, const ValueType& type, std::string_view given) {
  return convert(name, type, given);
}

std::string to_text(const ValueType& type, const Value& value) {
  return std::visit(
      [&]<class Held>(const Held& held) {
        if constexpr (std::is_same_v<Held, std::vector<std::string>>) {
          return type.takes_many() ? fmt::to_string(fmt::join(held, " ")) : dump_json(held);
        } else {
          return fmt::format("{}", held);
        }
      },
      value);
}

std::string list_choices(const ValueType& type) {
  std::vector<std::string_view> words(type.choices.size());
  std::ranges::transform(type.choices, words.begin(), &Choice::word);
  return fmt::to_string(fmt::join(words, ", "));
}

std::string with_member(std::string_view object, const std::string& key, std::string_view value) {
  Json patched = parse_json(object);
  patched[key] = parse_json(value);
  return dump_json(patched);
}

}  // namespace tokenmill::options
