#include "checkpoint/config.h"

#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {
namespace {

constexpr size_t kLongestQuote = 80;

// Which JSON values can be read as a T.
template <class T>
struct Kind;

template <>
struct Kind<bool> {
  static std::string name() { return "true or false"; }
  static bool accepts(const Json& value) { return value.is_boolean(); }
};

template <>
struct Kind<double> {
  static std::string name() { return "a number"; }
  static bool accepts(const Json& value) { return value.is_number(); }
};

template <>
struct Kind<int> {
  static std::string name() { return "a 32-bit integer"; }
  // Some configs write 4096.0.
  static bool accepts(const Json& value) {
    if (!value.is_number()) return false;
    const auto number = value.get<double>();
    return number == std::floor(number) && std::abs(number) <= std::numeric_limits<int>::max();
  }
};

template <>
struct Kind<std::string> {
  static std::string name() { return "a string"; }
  static bool accepts(const Json& value) { return value.is_string(); }
};

template <class T>
struct Kind<std::vector<T>> {
  static std::string name() { return Kind<T>::name() + " or a list of them"; }
  static bool accepts(const Json& value) {
    if (!value.is_array()) return Kind<T>::accepts(value);
    return std::all_of(value.begin(), value.end(), Kind<T>::accepts);
  }
};

}  // namespace

Config::Config(std::shared_ptr<const Json> object, std::string file)
    : object_(std::move(object)), file_(std::move(file)) {
  if (!object_->is_object()) throw Error("{} must hold a JSON object", file_);
}

template <class T>
std::optional<T> Config::find(std::string_view key) const {
  const Json* value = lookup(key);
  if (value == nullptr) return std::nullopt;
  if (!Kind<T>::accepts(*value)) reject_value(key, Kind<T>::name());
  if constexpr (std::is_class_v<T> && !std::is_same_v<T, std::string>) {
    if (!value->is_array()) return T{value->get<typename T::value_type>()};
  }
  return value->get<T>();
}

template std::optional<bool> Config::find(std::string_view) const;
template std::optional<int> Config::find(std::string_view) const;
template std::optional<double> Config::find(std::string_view) const;
template std::optional<std::string> Config::find(std::string_view) const;
template std::optional<std::vector<int>> Config::find(std::string_view) const;
template std::optional<std::vector<double>> Config::find(std::string_view) const;
template std::optional<std::vector<std::string>> Config::find(std::string_view) const;

std::optional<Config> Config::section(std::string_view key) const {
  const Json* value = lookup(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) reject_value(key, "an object");
  Config nested(std::shared_ptr<const Json>(object_, value), file_);
  nested.prefix_ = fmt::format("{}{}.", prefix_, key);
  return nested;
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : object_->get_ref<const Json::object_t&>()) keys.push_back(key);
  return keys;
}

Config Config::with_defaults(std::string_view defaults) const {
  Json merged = parse_json(defaults);
  merged.update(*object_);
  Config completed = *this;
  completed.object_ = std::make_shared<const Json>(std::move(merged));
  return completed;
}

void Config::reject(std::string_view key, std::string_view problem) const {
  throw Error("{}: {}{} {}", file_, prefix_, key, problem);
}

void Config::reject_value(std::string_view key, std::string_view expected) const {
  const Json* value = lookup(key);
  if (value == nullptr) reject(key, fmt::format("must be {}", expected));
  reject(key, fmt::format("must be {}, not {:.{}}", expected, dump_json(*value), kLongestQuote));
}

const Json* Config::lookup(std::string_view key) const {
  const auto entry = object_->find(key);
  return entry == object_->end() || entry->is_null() ? nullptr : &*entry;
}

}  // namespace tokenmill
