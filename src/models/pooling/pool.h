#pragma once

#include <span>

#include "models/pooling/recipe.h"

namespace tokenmill {

// Reduces one sequence's `rows`, given end to end and each as wide as `out`, in position order.
void pool(PoolingMode mode, std::span<const float> rows, std::span<float> out);

}  // namespace tokenmill
