#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/epilogue.h"
#include "backend/handles.h"
#include "backend/routing.h"
#include "plan/shard.h"
#include "quant/formats.h"
#include "quant/matrix_part.h"

// What a back end makes its weights from.
namespace tokenmill {

struct MatrixSource {
  // Their outputs are stacked in this order. All have the same number of columns, but they may
  // differ in all else.
  std::vector<MatrixPart> parts;
  std::vector<float> bias;                  // One per stacked output, or none.
  WeightFormat format = WeightFormat::f32;  // Of float parts. Quantized ones stay as they are.
  // The first half of the stacked outputs are gates. The matrix computes activation(gate) * up.
  bool gated = false;
  std::string name;  // Unique within a model. It finds the matrix in the packed-weight cache.
  Activation activation = Activation::none;
  bool float_inputs = false;  // Keeps a float format from rounding its inputs to bfloat16.
  // What adapters call the parts. Clear it if the parts are no longer those modules as saved.
  std::vector<std::string> part_names;
  bool requantize = false;  // Quantized parts take `format` too. They keep their input rules.
  // Set if the parts give only this rank's outputs, and the stage's other ranks give the rest.
  Shares shares;
  bool is_for_first_rank = false;  // Then the others are left with only their own outputs.

  // Throws unless the parts, the bias and the gates fit together.
  int stacked_outputs() const;
};

// Adds scale * up(down(x)) to some of a matrix's stacked outputs, before its activation.
struct LowRankUpdate {
  const Matrix* matrix = nullptr;
  int first_output = 0;
  FloatMatrix down;  // [rank][inputs]
  FloatMatrix up;    // [outputs][rank]
  float scale = 1;
};

// Float32 matrices take their updates as they are, and the others in bfloat16.
WeightFormat update_format(const MatrixSource& base);

// down(up(x))
struct Expert {
  std::unique_ptr<Matrix> up;
  std::unique_ptr<Matrix> down;
};

// A router and its experts, whose results are as wide as their inputs.
struct Mixture {
  Routing routing;
  std::unique_ptr<Matrix> router;  // Gives the logits that `routing` takes.
  std::vector<Expert> experts;     // The routed ones, then the shared one.
  // Set if each rank has some of the routed experts whole. Those of the others have no matrices.
  Shares expert_shares;
  Shares output_shares;  // The columns that each rank sums, and that any split expert gives it.
};

}  // namespace tokenmill
