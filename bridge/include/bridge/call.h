#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "bridge/bridge.h"

namespace tokenmill::bridge {

inline Text borrow(std::string_view text) { return {text.data(), text.size()}; }

// Calls a function of the Rust crate and returns its result. Throws its message as Error.
template <class Function, class... Args>
std::string call(Function function, Args... args) {
  Buffer out{};
  const bool succeeded = function(args..., &out);
  const auto release = [](Buffer* buffer) { tokenmill_buffer_free(*buffer); };
  const std::unique_ptr<Buffer, decltype(release)> owner(&out);
  if (!succeeded) throw Error("{}", std::string_view(out.data, out.size));
  return {out.data, out.size};
}

}  // namespace tokenmill::bridge
