#include "models/decoder_layer.h"

#include <algorithm>

namespace tokenmill {
namespace {

// Transformers 5 can save all of a layer's experts in two tensors.
void unstack_experts(Checkpoint& checkpoint, const std::string& name, const DecoderShape& shape) {
  const MlpShape& expert = shape.experts.expert;
  const int count = shape.experts.routing.experts;
  const std::string prefix = name + ".experts.";
  checkpoint.unstack(prefix + "gate_up_proj", prefix, {expert.names.gate, expert.names.up}, count,
                     expert.inner_width, shape.hidden_width);
  checkpoint.unstack(prefix + "down_proj", prefix, {expert.names.down}, count, shape.hidden_width,
                     expert.inner_width);
}

}  // namespace

DecoderLayer::Scratch::Scratch(Backend& backend, const DecoderShape& shape, int rows) {
  if (!std::ranges::all_of(shape.layers, &LayerTraits::has_experts)) {
    inner = backend.make_activations(rows, shape.mlp.inner_width);
  }
  if (shape.latent) {
    heads = backend.make_activations(rows, shape.latent->heads_width());
    latent.emplace(backend, *shape.latent, rows);
  } else {
    heads = backend.make_activations(rows, shape.attention.query_width());
    qkv = backend.make_activations(rows, shape.attention.qkv_width());
  }
  if (!shape.names.attention_output_norm.empty() || !shape.names.mlp_output_norm.empty()) {
    block_output = backend.make_activations(rows, shape.hidden_width);
  }
}

DecoderLayer::DecoderLayer(WeightLoader& loader, const std::string& name, const DecoderShape& shape,
                           int index, int max_rows)
    : backend_(loader.backend()),
      traits_(shape.layers[index]),
      residual_{.adds = true, .scale = shape.residual_scale} {
  const auto load_norm = [&](const std::string& module) {
    return module.empty() ? NormLayer()
                          : NormLayer(loader, name + module, shape.hidden_width, shape.norm);
  };
  const DecoderNames& names = shape.names;
  attention_norm_ = load_norm(names.attention_norm);
  load_attention(loader, name + names.attention, shape, index);
  attention_output_norm_ = load_norm(names.attention_output_norm);
  mlp_norm_ = load_norm(names.mlp_norm);
  load_mlp(loader, name + spelling_in(loader.checkpoint(), name, names.mlps, "."), shape, max_rows);
  mlp_output_norm_ = load_norm(names.mlp_output_norm);
}

void DecoderLayer::add_to_cache(CacheShape& cache) const {
  if (attention_) attention_->add_to_cache(cache);
  if (latent_) latent_->add_to_cache(cache);
}

void DecoderLayer::attend(const Activations& hidden, const Activations* angles,
                          Scratch& scratch) const {
  const Norm norm = attention_norm_.get();
  if (attention_) attention_->attend(hidden, norm, angles, *scratch.qkv, *scratch.heads);
  if (latent_) latent_->attend(hidden, norm, angles, *scratch.latent, *scratch.heads);
}

void DecoderLayer::finish(Activations& hidden, Scratch& scratch) const {
  const auto attention_output = [&](const Write& write, Activations& out) {
    if (attention_) attention_->output(*scratch.heads, write, out);
    if (latent_) latent_->output(*scratch.heads, write, out);
  };
  const auto mlp = [&](const Write& write, Activations& out) {
    if (mlp_) mlp_->run(hidden, mlp_norm_.get(), *scratch.inner, write, out);
    if (experts_) experts_->run(hidden, mlp_norm_.get(), write, out);
  };
  add_block(attention_output, attention_output_norm_, hidden, scratch);
  add_block(mlp, mlp_output_norm_, hidden, scratch);
}

template <class Block>
void DecoderLayer::add_block(const Block& block, const NormLayer& output_norm, Activations& hidden,
                             Scratch& scratch) const {
  if (!output_norm) return block(residual_, hidden);
  block(Write::replace, *scratch.block_output);
  backend_.normalize(*scratch.block_output, output_norm.get(), residual_, hidden);
}

void DecoderLayer::load_attention(WeightLoader& loader, const std::string& name,
                                  const DecoderShape& shape, int index) {
  if (shape.latent) {
    latent_.emplace(loader, name, index, shape.hidden_width, *shape.latent);
    return;
  }
  AttentionShape own = shape.attention;
  own.window = traits_.window;
  own.scale *= traits_.score_gain;
  attention_.emplace(loader, name, index, shape.hidden_width, own);
}

void DecoderLayer::load_mlp(WeightLoader& loader, const std::string& name,
                            const DecoderShape& shape, int max_rows) {
  if (!traits_.has_experts) {
    mlp_.emplace(loader, name, shape.hidden_width, shape.mlp);
    return;
  }
  unstack_experts(loader.checkpoint(), name, shape);
  experts_.emplace(loader, name, shape.hidden_width, shape.experts, max_rows);
}

}  // namespace tokenmill
