#include "models/decoder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/max_length.h"

namespace tokenmill {

class DecoderLayer {
 public:
  DecoderLayer(const DecoderShape& shape, WeightLoader& loader, const std::string& name, int index)
      : attention_norm(loader, name + ".input_layernorm", shape.hidden_width, shape.norm_epsilon),
        attention(loader, name + ".self_attn", index, shape.hidden_width, shape.attention),
        mlp_norm(loader, name + ".post_attention_layernorm", shape.hidden_width,
                 shape.norm_epsilon),
        mlp(loader, name + ".mlp", shape.hidden_width, shape.mlp) {}

  RmsNorm attention_norm;
  Attention attention;
  RmsNorm mlp_norm;
  GatedMlp mlp;
};

namespace {

// The first of `candidates` for which the checkpoint has a tensor that starts with it and `rest`.
// If there is none, the first of all, which errors will then name.
const std::string& first_present(const Checkpoint& checkpoint,
                                 const std::vector<std::string>& candidates,
                                 const std::string& rest) {
  const auto found = std::ranges::find_if(
      candidates, [&](const std::string& name) { return checkpoint.contains_prefix(name + rest); });
  return found == candidates.end() ? candidates.front() : *found;
}

}  // namespace

Decoder::Decoder(const DecoderShape& shape, WeightLoader& loader, const StepLimits& limits)
    : backend_(loader.backend()),
      vocab_size_(shape.vocab_size),
      hidden_width_(shape.hidden_width),
      cache_shape_{.layers = shape.layers,
                   .query_heads = shape.attention.query_heads,
                   .kv_heads = shape.attention.kv_heads,
                   .head_width = shape.attention.head_width},
      frequencies_(backend_.load_vector(shape.rotary.frequencies)),
      rotary_scale_(shape.rotary.scale) {
  const std::string& prefix =
      first_present(loader.checkpoint(), shape.names.prefixes, shape.names.layers + ".");
  // The largest tensors go first, while there is the most room for both forms of them.
  load_vocabulary(shape, prefix, loader);
  load_layers(shape, prefix, loader);
  make_activations(shape, limits.rows);
}

Decoder::~Decoder() = default;

void Decoder::forward(const StepPlan& plan, KvCache& cache) {
  kept_rows_ = static_cast<int>(plan.logit_rows.size());
  backend_.begin_step(plan, cache);
  embed(plan, *hidden_);
  backend_.rotary_angles(*frequencies_, rotary_scale_, *angles_);
  for (const DecoderLayer& layer : layers_) {
    layer.attention.attend(*hidden_, layer.attention_norm.get(), *angles_, *qkv_, *heads_);
    if (&layer == &layers_.back()) {
      // Every key and value is cached now, so only the rows that are read go on.
      if (kept_rows_ == 0) return;
      backend_.gather(*heads_, plan.logit_rows, *heads_);
      backend_.gather(*hidden_, plan.logit_rows, *hidden_);
    }
    layer.attention.add_output(*heads_, *hidden_);
    layer.mlp.add_to(*hidden_, layer.mlp_norm.get(), *inner_);
  }
}

std::span<float> Decoder::logits(int first, int count) {
  check(logits_ != nullptr, "logits are read only from a model with a head");
  if (count == 0) return {};
  backend_.linear(slice(first, count), final_norm_.get(), head_ ? *head_ : *embedding_,
                  Write::replace, *logits_);
  return backend_.read(*logits_);
}

void Decoder::embed(const StepPlan& /*plan*/, Activations& hidden) {
  backend_.embed(*embedding_, hidden);
}

const Activations& Decoder::slice(int first, int count) {
  check(first >= 0 && count >= 0 && count <= kLogitSliceRows && first + count <= kept_rows_,
        "results are read in slices of the step's logit rows");
  backend_.gather(*hidden_, std::span(row_numbers_).subspan(first, count), *slice_);
  return *slice_;
}

void Decoder::load_vocabulary(const DecoderShape& shape, const std::string& prefix,
                              WeightLoader& loader) {
  const auto load = [&](const std::string& name) {
    return loader.load_vocabulary(name, shape.vocab_size, shape.hidden_width);
  };
  Checkpoint& checkpoint = loader.checkpoint();
  const std::string embedding = prefix + shape.names.embedding;
  const std::string& head = first_present(checkpoint, shape.names.heads, ".weight");
  // Tied weights are saved under either name, or both.
  const bool saved_as_head = shape.tied_head && checkpoint.contains(head + ".weight") &&
                             !checkpoint.contains(embedding + ".weight");
  embedding_ = load(saved_as_head ? head : embedding);
  if (shape.has_head && !shape.tied_head) {
    head_ = load(head);
  } else {
    checkpoint.discard_prefix(head + ".weight");
  }
}

void Decoder::load_layers(const DecoderShape& shape, const std::string& prefix,
                          WeightLoader& loader) {
  for (int index = 0; index < shape.layers; ++index) {
    layers_.emplace_back(shape, loader, fmt::format("{}{}.{}", prefix, shape.names.layers, index),
                         index);
    if (layers_.back().attention.has_key_outliers()) {
      cache_shape_.layers_with_key_outliers.push_back(index);
    }
  }
  final_norm_ =
      RmsNorm(loader, prefix + shape.names.final_norm, shape.hidden_width, shape.norm_epsilon);
  // Older checkpoints also saved these tables, which follow from the config.
  for (const char* table : {"inv_freq", "cos_cached", "sin_cached"}) {
    loader.checkpoint().discard(fmt::format(".rotary_emb.{}", table));
  }
}

void Decoder::make_activations(const DecoderShape& shape, int rows) {
  hidden_ = backend_.make_activations(rows, shape.hidden_width);
  angles_ = backend_.make_activations(rows, shape.attention.head_width);
  qkv_ = backend_.make_activations(rows, shape.attention.qkv_width());
  heads_ = backend_.make_activations(rows, shape.attention.query_width());
  inner_ = backend_.make_activations(rows, shape.mlp.inner_width);
  const int slice_rows = std::min(rows, kLogitSliceRows);
  slice_ = backend_.make_activations(slice_rows, shape.hidden_width);
  if (shape.has_head) logits_ = backend_.make_activations(slice_rows, shape.vocab_size);
  row_numbers_.resize(rows);
  std::iota(row_numbers_.begin(), row_numbers_.end(), 0);
}

Blueprint decoder_blueprint(const Config& config, const DecoderShape& shape) {
  return {.outline = {.vocab_size = shape.vocab_size,
                      .max_length = derive_max_length(config, shape),
                      .layers = shape.layers,
                      .hidden_width = shape.hidden_width,
                      .query_heads = shape.attention.query_heads,
                      .kv_heads = shape.attention.kv_heads,
                      .sliding_window = shape.sliding_window},
          .load = [shape](WeightLoader& loader, const StepLimits& limits) {
            return std::make_unique<Decoder>(shape, loader, limits);
          }};
}

}  // namespace tokenmill
