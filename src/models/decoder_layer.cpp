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

DecoderLayer::Scratch::Scratch(Backend& backend, const DecoderShape& shape, int rows,
                               const Shard& shard) {
  if (!std::ranges::all_of(shape.layers, &LayerTraits::has_experts)) {
    inner = backend.make_activations(rows, shape.mlp.inner_width);
  }
  if (shape.latent) {
    const LatentShape own = shape.latent->of_rank(shard);
    heads = backend.make_activations(rows, own.heads_width());
    latent.emplace(backend, own, rows);
    head_columns = in_columns(share_heads(shape.latent->heads, 1, shard).queries, own.value_width);
  } else {
    const AttentionShape& whole = shape.attention;
    const AttentionShape own = whole.of_rank(shard);
    heads = backend.make_activations(rows, own.query_width());
    qkv = backend.make_activations(rows, own.qkv_width());
    head_columns =
        in_columns(share_heads(whole.query_heads, whole.kv_heads, shard).queries, own.head_width);
  }
  if (head_columns) all_heads = backend.make_activations(rows, head_columns.total());
  if (!shape.names.attention_output_norm.empty() || !shape.names.mlp_output_norm.empty()) {
    block_output = backend.make_activations(rows, shape.hidden_width);
  }
}

DecoderLayer::DecoderLayer(WeightLoader& loader, const std::string& name, const DecoderShape& shape,
                           int index, int max_rows, const Shard& shard)
    : backend_(loader.backend()),
      shard_(shard),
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
  if (scratch.all_heads) {
    backend_.ranks()->join(*scratch.heads, scratch.head_columns, *scratch.all_heads);
  }
  const Activations& heads = scratch.all_heads ? *scratch.all_heads : *scratch.heads;
  const auto attention_output = [&](const Write& write, Activations& out) {
    if (attention_) attention_->output(heads, write, out);
    if (latent_) latent_->output(heads, write, out);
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
    latent_.emplace(loader, name, index, shape.hidden_width, *shape.latent, shard_);
    return;
  }
  AttentionShape own = shape.attention;
  own.window = traits_.window;
  own.scale *= traits_.score_gain;
  attention_.emplace(loader, name, index, shape.hidden_width, own, shard_);
}

void DecoderLayer::load_mlp(WeightLoader& loader, const std::string& name,
                            const DecoderShape& shape, int max_rows) {
  if (!traits_.has_experts) {
    mlp_.emplace(loader, name, shape.hidden_width, shape.mlp, shard_);
    return;
  }
  unstack_experts(loader.checkpoint(), name, shape);
  experts_.emplace(loader, name, shape.hidden_width, shape.experts, max_rows, shard_);
}

}  // namespace tokenmill
