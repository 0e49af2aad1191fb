#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layers/attention.h"
#include "layers/experts.h"
#include "layers/latent_attention.h"
#include "layers/mlp.h"
#include "layers/norm.h"
#include "layers/rotary.h"

namespace tokenmill {

// The spellings of a name. The first that the checkpoint has is used.
using Spellings = std::vector<std::string>;

// Where a checkpoint keeps a decoder's modules. The defaults are Llama's.
struct DecoderNames {
  Spellings prefixes = {"model.", ""};
  Spellings heads = {"lm_head"};

  // After the prefix.
  std::string embedding = "embed_tokens";
  std::string positions;  // Set if they are learned.
  std::string layers = "layers";
  std::string final_norm = "norm";

  // Within a layer. A block's output is normalized before it is added only if that norm is named.
  std::string attention_norm = "input_layernorm";
  std::string attention = "self_attn";
  std::string attention_output_norm;
  std::string mlp_norm = "post_attention_layernorm";
  Spellings mlps = {"mlp"};
  std::string mlp_output_norm;

  // Tensors that may be left over. Older checkpoints saved tables that follow from the config.
  std::vector<std::string> unused_prefixes;
  std::vector<std::string> unused_suffixes = {".rotary_emb.inv_freq", ".rotary_emb.cos_cached",
                                              ".rotary_emb.sin_cached"};
};

// What may differ from layer to layer.
struct LayerTraits {
  int window = 0;  // As in CacheShape.
  bool rotates = true;
  bool has_experts = false;
  float score_gain = 1;  // Multiplies AttentionShape::scale.
};

// A stack of pre-norm layers, each of attention and then an MLP or experts.
struct DecoderShape {
  int vocab_size = 0;
  int hidden_width = 0;
  int stated_length = 0;  // Before any rotary scaling.
  std::vector<LayerTraits> layers;

  NormShape norm;
  AttentionShape attention;
  std::optional<LatentShape> latent;  // Takes the place of `attention`.
  Rotary rotary;
  std::optional<Rotary> sliding_rotary;  // Set if layers with a window have their own.
  MlpShape mlp;
  ExpertsShape experts;

  float embedding_scale = 1;
  float residual_scale = 1;  // Multiplies what each block adds.
  float logit_scale = 1;
  float logit_cap = 0;   // As Write::soft_cap.
  bool has_head = true;  // Without one, the model gives states but no logits.
  bool tied_head = false;
  DecoderNames names;
};

// The first of `spellings` that, between `before` and `after`, starts the name of a tensor. If none
// does, the first of all, which errors will then name.
const std::string& spelling_in(const Checkpoint& checkpoint, const std::string& before,
                               const Spellings& spellings, const std::string& after);

}  // namespace tokenmill
