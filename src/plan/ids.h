#pragma once

#include <cstdint>

namespace tokenmill {

using TokenId = int32_t;
using PageId = int32_t;
using AdapterId = int32_t;  // Counts up from 0, and is never used twice.

inline constexpr PageId kNoPage = -1;
inline constexpr AdapterId kNoAdapter = -1;

}  // namespace tokenmill
