#pragma once

#include "checkpoint/stored_tensor.h"

// msModelSlim moves outliers from a layer's inputs into its weights. These apply what undoes that,
// once the quantized layers are lowered, and throw Error.
namespace tokenmill::quantized {

// Older files hold a norm twice: as it was, and smoothed under NORM.module.
void choose_smoothed_norms(TensorMap& tensors);

// Where no norm could take the factors, they are NAME.div.mul_scale, and the layer is NAME.linear.
void attach_input_multipliers(TensorMap& tensors);

}  // namespace tokenmill::quantized
