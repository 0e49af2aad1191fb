#pragma once

#include "backend/handles.h"

namespace tokenmill {

// RMS normalization. Without gains it is skipped.
struct Norm {
  const Vector* gains = nullptr;
  float epsilon = 0;
};

}  // namespace tokenmill
