#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace tokenmill {

// Typed access to a JSON object from a model folder. A null counts as absent, and every Error
// names the file and the key.
class Config {
 public:
  Config(std::shared_ptr<const Json> object, std::string file);

  // T is bool, int, double, std::string, or a vector of any of the last three. A lone item is read
  // as a list of one.
  template <class T>
  std::optional<T> find(std::string_view key) const;

  // A nested object.
  std::optional<Config> section(std::string_view key) const;

  // In the file's order.
  std::vector<std::string> keys() const;
  const Json& json() const { return *object_; }

  // T is int or double. Without a fallback, the key is required.
  template <class T>
  T positive(std::string_view key, std::optional<T> fallback = {}) const {
    const std::optional<T> value = find<T>(key);
    if (!value && !fallback) reject(key, "is missing");
    if (value && *value <= 0) reject_value(key, "greater than 0");
    return value ? *value : *fallback;
  }

  bool flag(std::string_view key) const { return find<bool>(key).value_or(false); }

  // This object, with each key of the JSON object `defaults` that it omits. A null stays null.
  Config with_defaults(std::string_view defaults) const;

  // "FILE: KEY <problem>"
  [[noreturn]] void reject(std::string_view key, std::string_view problem) const;
  // "FILE: KEY must be <expected>, not VALUE"
  [[noreturn]] void reject_value(std::string_view key, std::string_view expected) const;

 private:
  const Json* lookup(std::string_view key) const;

  std::shared_ptr<const Json> object_;
  std::string file_;
  std::string prefix_;  // The path to a nested object, as in "rope_scaling."
};

}  // namespace tokenmill
