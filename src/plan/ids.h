#pragma once

#include <cstdint>

namespace tokenmill {

using TokenId = int32_t;
using PageId = int32_t;

}  // namespace tokenmill
