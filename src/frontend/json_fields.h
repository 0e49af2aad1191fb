#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json_fwd.h"

namespace tokenmill {

// A request that is not even of the right shape: bad JSON, a missing field, a wrong type.
class MalformedRequest : public InvalidRequest {
 public:
  using InvalidRequest::InvalidRequest;
};

// A JSON value that knows where it came from, such as "messages[2].role", so that every failure is
// a MalformedRequest that names the field. Null counts as absent. Conversions are as lenient as
// pydantic's, which clients of vLLM rely on: 5.0 and "5" are integers, and "true" is a boolean.
class Field {
 public:
  // `value` must outlive this and the fields taken from it.
  explicit Field(const Json* value, std::string path = {});

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& path() const { return path_; }
  const Json& json() const;

  bool is_string() const;
  bool is_list() const;

  // A member of this object. An absent object has only absent members.
  Field operator[](std::string_view key) const;

  // The size of this list, 0 if absent, and one of its items.
  size_t size() const;
  Field item(size_t index) const;

  // For bool, int, int64_t, double and std::string, and vectors of int and std::string.
  template <class T>
  T as() const;

  template <class T>
  std::optional<T> optional() const {
    return *this ? std::optional(as<T>()) : std::nullopt;
  }

  template <class T>
  T value_or(T fallback) const {
    return *this ? as<T>() : std::move(fallback);
  }

  // Leaves `target` alone if this is absent.
  template <class T>
  void read_into(T& target) const {
    if (*this) target = as<T>();
  }
  template <class T>
  void read_into(std::optional<T>& target) const {
    if (*this) target = as<T>();
  }

  // Null if absent.
  const Json* object() const;
  const Json* list_of_objects() const;

  // Throws "'<path>' must be <expected>, got <value>".
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  const Json* value_;
  std::string path_;
};

template <>
bool Field::as() const;
template <>
int Field::as() const;
template <>
int64_t Field::as() const;
template <>
double Field::as() const;
template <>
std::string Field::as() const;
template <>
std::vector<int> Field::as() const;
template <>
std::vector<std::string> Field::as() const;

}  // namespace tokenmill
