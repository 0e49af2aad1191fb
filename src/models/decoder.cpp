#include "models/decoder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/max_length.h"
#include "models/stages.h"

namespace tokenmill {
namespace {

// An adapter may have been trained on a copy of the model that spells the prefix another way.
std::vector<LinearModule> under_every_prefix(std::span<const LinearModule> modules,
                                             const std::string& prefix, const DecoderNames& names) {
  std::vector<LinearModule> listed(modules.begin(), modules.end());
  for (const std::string& other : names.prefixes) {
    for (const LinearModule& module : modules) {
      if (other == prefix || !module.name.starts_with(prefix + names.layers)) continue;
      listed.emplace_back(module).name.replace(0, prefix.size(), other);
    }
  }
  return listed;
}

ModelOutline outline_of(const DecoderShape& shape) {
  ModelOutline outline{
      .vocab_size = shape.vocab_size,
      .max_length = derive_max_length(shape.stated_length, shape.rotary),
      .layers = static_cast<int>(shape.layers.size()),
      .hidden_width = shape.hidden_width,
      .query_heads = shape.latent ? shape.latent->heads : shape.attention.query_heads,
      .kv_heads = shape.latent ? 1 : shape.attention.kv_heads};
  if (!shape.names.positions.empty()) outline.position_limit = shape.stated_length;
  const Routing& routing = shape.experts.routing;
  const auto expert_size = uint64_t{3} * shape.hidden_width * shape.experts.expert.inner_width;
  for (const LayerTraits& layer : shape.layers) {
    if (layer.window > 0) outline.sliding_window = layer.window;
    if (!layer.has_experts) continue;
    outline.experts = routing.experts;
    outline.experts_per_token = routing.chosen;
    outline.idle_parameters += (routing.experts - routing.chosen) * expert_size;
  }
  return outline;
}

}  // namespace

Decoder::Decoder(const DecoderShape& shape, WeightLoader& loader, const StepLimits& limits)
    : backend_(loader.backend()),
      shard_(loader.shard()),
      vocab_size_(shape.vocab_size),
      hidden_width_(shape.hidden_width),
      embedding_write_{.scale = shape.embedding_scale},
      logit_write_{.scale = shape.logit_scale, .soft_cap = shape.logit_cap} {
  check(shard_.is_whole() || backend_.ranks() != nullptr, "a back end that runs split models");
  Checkpoint& checkpoint = loader.checkpoint();
  const DecoderNames& names = shape.names;
  for (const std::string& unused : names.unused_prefixes) checkpoint.discard_prefix(unused);
  for (const std::string& unused : names.unused_suffixes) checkpoint.discard(unused);
  const std::string& prefix = spelling_in(checkpoint, "", names.prefixes, names.layers + ".");

  const size_t first_module = loader.modules().size();
  if (shard_.stage == 0) {
    // The largest tensors go first, while there is the most room for both forms of them.
    load_vocabulary(shape, prefix, loader);
    backend_.reserve_look_up(*embedding_, limits.rows);
    if (!names.positions.empty()) {
      positions_.emplace(loader, prefix + names.positions, shape.stated_length, hidden_width_,
                         limits.rows);
    }
    final_norm_ = NormLayer(loader, prefix + names.final_norm, hidden_width_, shape.norm);
  }
  load_layers(shape, prefix, loader, limits.rows);
  prepare_adapters(shape, prefix, std::span(loader.modules()).subspan(first_module), limits.rows);
  make_activations(shape, limits);

  // Rank 0 answers for the tensors that are in no layer.
  const StageTensors stage(shape, shard_);
  shard_.rank() == 0 ? stage.discard_other_layers(checkpoint)
                     : stage.keep_only_own_layers(checkpoint);
}

void Decoder::forward(const StepPlan& plan, KvCache& cache) {
  kept_rows_ = plan.logit_rows;
  backend_.begin_step(plan, cache);
  take_inputs(plan);
  adapters_->begin_step(plan);
  if (angles_) angles_->update();
  if (sliding_angles_) sliding_angles_->update();
  for (const DecoderLayer& layer : layers_) {
    layer.attend(*hidden_, angles_for(layer.traits()), *scratch_);
    if (&layer == &layers_.back() && shard_.is_last_stage()) {
      // Every key and value is cached now, so only the rows that are read go on.
      if (kept_rows_.empty()) return;
      backend_.gather(*scratch_->heads, kept_rows_, *scratch_->heads);
      backend_.gather(*hidden_, kept_rows_, *hidden_);
      adapters_->narrow_to(kept_rows_);
    }
    layer.finish(*hidden_, *scratch_);
  }
  if (shard_.stages > 1) backend_.ranks()->pass_on(*hidden_);
}

void Decoder::take_inputs(const StepPlan& plan) {
  if (shard_.stage > 0) {
    return backend_.ranks()->take_over(static_cast<int>(plan.tokens.size()), *hidden_);
  }
  embed(plan, *hidden_);
  // Only rank 0 has a tower.
  if (shard_.tensor_size > 1 && !plan.images.empty()) backend_.ranks()->copy_from_first(*hidden_);
}

void Decoder::take_back(const StepPlan& plan) {
  if (shard_.stages == 1) return;
  kept_rows_ = plan.logit_rows;
  if (kept_rows_.empty()) return;
  adapters_->begin_step(plan);
  backend_.ranks()->take_over(static_cast<int>(kept_rows_.size()), *hidden_);
}

std::span<float> Decoder::logits(int first, int count) {
  check(logits_ != nullptr, "logits are read only from a model with a head");
  if (count == 0) return {};
  backend_.linear(slice(first, count), final_norm_.get(), head_ ? *head_ : *embedding_,
                  logit_write_, *logits_);
  return backend_.read(*logits_);
}

std::span<float> Decoder::states(int first, int count) {
  if (count == 0) return {};
  return backend_.read(final_states(first, count));
}

void Decoder::load_adapter(int32_t id, const std::filesystem::path& folder, int max_rank) {
  adapters_->load(id, folder, max_rank);
}

void Decoder::unload_adapter(int32_t id) { adapters_->unload(id); }

void Decoder::embed(const StepPlan& plan, Activations& hidden) {
  backend_.look_up(*embedding_, plan.tokens, embedding_write_, hidden);
  if (positions_) positions_->add_to(plan, hidden);
}

Activations& Decoder::final_states(int first, int count) {
  Activations& rows = slice(first, count);
  backend_.normalize(rows, final_norm_.get(), Write::replace, rows);
  return rows;
}

Activations& Decoder::slice(int first, int count) {
  check(first >= 0 && count >= 0 && count <= kLogitSliceRows &&
            first + count <= std::ssize(kept_rows_),
        "results are read in slices of the step's logit rows");
  backend_.gather(*hidden_, std::span(row_numbers_).subspan(first, count), *slice_);
  adapters_->narrow_to(std::span(kept_rows_).subspan(first, count));
  return *slice_;
}

const Activations* Decoder::angles_for(const LayerTraits& layer) const {
  if (!layer.rotates || !angles_) return nullptr;
  return layer.window > 0 && sliding_angles_ ? sliding_angles_->get() : angles_->get();
}

void Decoder::load_vocabulary(const DecoderShape& shape, const std::string& prefix,
                              WeightLoader& loader) {
  const auto load = [&](const std::string& name) {
    return loader.load_vocabulary(name, vocab_size_, hidden_width_, shard_);
  };
  Checkpoint& checkpoint = loader.checkpoint();
  const std::string embedding = prefix + shape.names.embedding;
  const std::string& head = spelling_in(checkpoint, "", shape.names.heads, ".weight");
  // Tied weights are saved under either name, or both.
  const bool saved_as_head = shape.tied_head && checkpoint.contains(head + ".weight") &&
                             !checkpoint.contains(embedding + ".weight");
  embedding_ = load(saved_as_head ? head : embedding);
  if (shape.has_head && !shape.tied_head) {
    head_ = load(head);
    return;
  }
  checkpoint.discard_prefix(head + ".weight");
  // An adapter that updates a tied head calls it by the head's name.
  if (shape.has_head) loader.modules().back().name = head;
}

void Decoder::load_layers(const DecoderShape& shape, const std::string& prefix,
                          WeightLoader& loader, int max_rows) {
  const Range own = deal_layers(shape, shard_.stages)[shard_.stage];
  for (int index = own.first; index < own.end(); ++index) {
    const std::string name = fmt::format("{}{}.{}.", prefix, shape.names.layers, index);
    layers_.emplace_back(loader, name, shape, index, max_rows, shard_).add_to_cache(cache_shape_);
  }
  if (shard_.stages == 1) return;
  // All stages read the same page tables.
  cache_shape_.layers = static_cast<int>(shape.layers.size());
  cache_shape_.held_layers = own;
  cache_shape_.windows.clear();
  for (const LayerTraits& layer : shape.layers) cache_shape_.windows.push_back(layer.window);
}

void Decoder::prepare_adapters(const DecoderShape& shape, const std::string& prefix,
                               std::span<const LinearModule> modules, int max_rows) {
  const auto filter = [stage = StageTensors(shape, shard_, std::string(kAdapterRoot)),
                       is_first = shard_.stage == 0](Checkpoint& tensors) {
    is_first ? stage.discard_other_layers(tensors) : stage.keep_only_own_layers(tensors);
  };
  adapters_ = std::make_unique<Adapters>(backend_, under_every_prefix(modules, prefix, shape.names),
                                         max_rows, filter);
}

void Decoder::make_activations(const DecoderShape& shape, const StepLimits& limits) {
  hidden_ = backend_.make_activations(limits.rows, hidden_width_);
  if (!shape.rotary.frequencies.empty()) angles_.emplace(backend_, shape.rotary, limits);
  if (shape.sliding_rotary) sliding_angles_.emplace(backend_, *shape.sliding_rotary, limits);
  scratch_ = std::make_unique<DecoderLayer::Scratch>(backend_, shape, limits.rows, shard_);
  const int slice_rows = std::min(limits.rows, kLogitSliceRows);
  slice_ = backend_.make_activations(slice_rows, hidden_width_);
  if (shape.has_head && shard_.stage == 0) {
    logits_ = backend_.make_activations(slice_rows, vocab_size_);
  }
  row_numbers_.resize(limits.rows);
  std::iota(row_numbers_.begin(), row_numbers_.end(), 0);
  kept_rows_.reserve(limits.rows);
}

Blueprint decoder_blueprint(const DecoderShape& shape) {
  const auto load = [shape](WeightLoader& loader, const StepLimits& limits) {
    return std::make_unique<Decoder>(shape, loader, limits);
  };
  return {outline_of(shape), load, load};
}

}  // namespace tokenmill
