#pragma once

#include <string>

#include "checkpoint/quantized/ascend_description.h"
#include "checkpoint/stored_tensor.h"

namespace tokenmill::quantized {

// Replaces the tensors of one quantized layer, whose NAME.weight must exist, by its weights and any
// bias. Throws Error.
void lower_ascend_layer(TensorMap& tensors, const std::string& name, AscendType type,
                        bool packs_pairs);

}  // namespace tokenmill::quantized
