#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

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

inline std::vector<int32_t> to_ids(const std::string& result) {
  std::vector<int32_t> ids(result.size() / sizeof(int32_t));
  if (!ids.empty()) std::memcpy(ids.data(), result.data(), result.size());
  return ids;
}

}  // namespace tokenmill::bridge
