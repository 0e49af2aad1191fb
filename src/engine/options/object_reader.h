#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "engine/options/field.h"

namespace tokenmill::options {

// Reads the keys of a flag whose value is a JSON object. Throws Error, naming the key at fault.
class ObjectReader {
 public:
  ObjectReader(std::string_view flag, std::string_view object)
      : flag_(flag), object_(Json::object()) {
    const Json given =
        parse_json(std::get<std::string>(convert_text(flag, {Kind::json_object}, object)));
    for (const auto& item : given.items()) object_[with_underscores(item.key())] = item.value();
  }

  // Returns whether the key was given.
  template <class Member>
  bool read(const char* key, const ValueType& type, Member& member) {
    known_.emplace_back(key);
    const auto given = object_.find(key);
    if (given == object_.end() || given->is_null()) return false;
    assign(member, type, convert(fmt::format("{}.{}", flag_, key), type, *given));
    return true;
  }

  // For a key that is accepted, but has no meaning here.
  void skip(const char* key) { known_.emplace_back(key); }

  void refuse_unread_keys() const {
    for (const auto& item : object_.items()) {
      if (item.value().is_null() || std::ranges::count(known_, item.key()) > 0) continue;
      throw Error("{}.{} is not supported: the keys are {}", flag_, item.key(),
                  fmt::join(known_, ", "));
    }
  }

 private:
  static std::string with_underscores(std::string key) {
    std::ranges::replace(key, '-', '_');
    return key;
  }

  std::string_view flag_;
  Json object_;
  std::vector<std::string_view> known_;
};

}  // namespace tokenmill::options
