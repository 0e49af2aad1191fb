#pragma once

#include "backend/handles.h"

namespace tokenmill {

// RMS normalization, or LayerNorm if `centered`. Without gains it is skipped.
struct Norm {
  const Vector* gains = nullptr;
  float epsilon = 0;
  bool centered = false;
  const Vector* bias = nullptr;
};

}  // namespace tokenmill
