#pragma once

#include <fmt/core.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>

namespace tokenmill {

// A failure that the user can mend: a bad flag, file or model. The message names the cause.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// One request is at fault. `field` is empty when no single field is to blame.
class InvalidRequest : public Error {
 public:
  template <class... Args>
  InvalidRequest(std::string field, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), field_(std::move(field)) {}

  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

[[noreturn]] void throw_broken_invariant(const char* what, std::source_location where);

// Guards against our own bugs, never against input. Throws std::logic_error, in every build.
inline void check(bool holds, const char* what,
                  std::source_location where = std::source_location::current()) {
  if (!holds) throw_broken_invariant(what, where);
}

// The text for errno's current value.
std::string errno_message();

}  // namespace tokenmill
