#pragma once

#include <memory>

#include "backend/backend.h"

namespace tokenmill {

// Every operation in plain loops, on one thread: the oracle for the other back ends. Weights and
// cached keys and values are rounded to their format. Activations stay float, and sums are double.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace tokenmill
