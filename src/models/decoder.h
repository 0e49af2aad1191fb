#pragma once

#include <memory>
#include <optional>

#include "layers/attention.h"
#include "layers/gated_mlp.h"
#include "layers/rotary.h"
#include "models/model.h"

namespace tokenmill {

// A stack of pre-norm attention and MLP layers, with tensors named as Llama's are.
struct DecoderShape {
  int vocab_size = 0;
  int hidden_width = 0;
  int layers = 0;
  float norm_epsilon = 0;
  bool tied_head = false;
  AttentionShape attention;
  MlpShape mlp;
  Rotary rotary;
  std::optional<int> sliding_window;  // Set if any layer has one.
};

std::unique_ptr<Model> load_decoder(const DecoderShape& shape, WeightLoader& loader,
                                    const StepLimits& limits);

}  // namespace tokenmill
