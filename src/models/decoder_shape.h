#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/gated_mlp.h"
#include "layers/rotary.h"

namespace tokenmill {

// Where a checkpoint keeps a decoder's modules. The defaults are Llama's.
struct DecoderNames {
  // Whole names. Of each list, the first that the checkpoint has is used.
  std::vector<std::string> prefixes = {"model.", ""};
  std::vector<std::string> heads = {"lm_head"};

  // After the prefix.
  std::string embedding = "embed_tokens";
  std::string layers = "layers";
  std::string final_norm = "norm";
};

// A stack of pre-norm attention and MLP layers.
struct DecoderShape {
  int vocab_size = 0;
  int hidden_width = 0;
  int layers = 0;
  float norm_epsilon = 0;
  bool has_head = true;  // Without one, the model gives states but no logits.
  bool tied_head = false;
  AttentionShape attention;
  MlpShape mlp;
  Rotary rotary;
  std::optional<int> sliding_window;  // Set if any layer has one.
  DecoderNames names;
};

}  // namespace tokenmill
