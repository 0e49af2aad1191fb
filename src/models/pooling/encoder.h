#pragma once

#include <string>

#include "layers/attention.h"
#include "layers/mlp.h"
#include "models/blueprint.h"
#include "models/pooling/recipe.h"

namespace tokenmill {

// BERT's stack: learned positions, attention in both directions, and a norm after each residual.
struct EncoderShape {
  int vocab_size = 0;
  int hidden_width = 0;
  int layers = 0;
  int position_rows = 0;
  int first_position_row = 0;
  int token_types = 0;
  float norm_epsilon = 0;
  AttentionShape attention;
  MlpShape mlp;

  std::string prefix;  // Of the stack's tensors, in a checkpoint that has a head.
  // A classifier is tanh(hidden layer), then the output layer.
  std::string classifier_hidden;
  std::string classifier_output;
};

Blueprint encoder_blueprint(const EncoderShape& shape, const PoolingRecipe& recipe);

}  // namespace tokenmill
