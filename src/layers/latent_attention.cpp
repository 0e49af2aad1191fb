#include "layers/latent_attention.h"

#include <fmt/core.h>

#include <cmath>
#include <memory>
#include <span>

namespace tokenmill {
namespace {

// The two compressions' norms do not follow rms_norm_eps.
constexpr NormShape kLatentNorm = {NormKind::rms, 1e-6F};
// Far beyond any real model. It keeps heads times width within an int.
constexpr int kLargestSize = 16'384;

int read_size(const Config& config, std::string_view key) {
  const int size = config.positive<int>(key);
  if (size > kLargestSize) config.reject_value(key, fmt::format("at most {}", kLargestSize));
  return size;
}

// No parts yet. It is no longer the module as it was saved, so no adapter can update it.
MatrixSource share_of(const MatrixSource& whole, std::string_view label) {
  return {.format = whole.format,
          .name = fmt::format("{}, {}", whole.name, label),
          .requantize = whole.requantize};
}

void add_outputs(const MatrixSource& whole, int first, int count, MatrixSource& share) {
  share.parts.push_back(whole.parts.front().slice(first, count));
  if (whole.bias.empty()) return;
  const auto bias = std::span(whole.bias).subspan(first, count);
  share.bias.insert(share.bias.end(), bias.begin(), bias.end());
}

// Some of the `per_head` outputs that each of these heads has in `whole`.
MatrixSource from_each_head(const MatrixSource& whole, Range heads, int per_head, Range outputs,
                            std::string_view label) {
  MatrixSource share = share_of(whole, label);
  for (int head = heads.first; head < heads.end(); ++head) {
    add_outputs(whole, head * per_head + outputs.first, outputs.count, share);
  }
  return share;
}

// The latents never meet this matrix one by one, so they cannot be rounded for it.
MatrixPart without_rounding(const MatrixPart& part) {
  if (!part.input_rule().rounding) return part;
  QuantizedMatrix matrix = *part.quantized();
  matrix.inputs.rounding.reset();
  return matrix;
}

// Scales run along rows, so the transpose of a quantized matrix has to be in floats.
MatrixPart transposed(const MatrixPart& part) {
  if (part.floats() != nullptr) return part.floats()->transposed();
  const size_t columns = part.columns();
  const auto values = std::make_shared<std::vector<float>>(part.rows() * columns);
  const std::vector<float>& multipliers = part.input_rule().multipliers;
  for (int row = 0; row < part.rows(); ++row) {
    const std::span<float> weights = std::span(*values).subspan(row * columns, columns);
    part.decode(row, weights);
    for (size_t i = 0; i < multipliers.size(); ++i) weights[i] *= multipliers[i];
  }
  const FloatMatrix matrix{FloatType::f32, part.rows(), part.columns(),
                           reinterpret_cast<const std::byte*>(values->data())};
  return {matrix.transposed(), values};
}

Range heads_of_rank(int heads, const Shard& shard) {
  return own_part(share_heads(heads, 1, shard).queries, heads);
}

}  // namespace

LatentShape LatentShape::of_rank(const Shard& shard) const {
  LatentShape own = *this;
  own.heads = heads_of_rank(heads, shard).count;
  return own;
}

LatentShape read_latent_shape(const Config& config) {
  LatentShape shape{.heads = read_size(config, "num_attention_heads"),
                    .latent_width = read_size(config, "kv_lora_rank"),
                    .content_width = read_size(config, "qk_nope_head_dim"),
                    .rotary_width = read_size(config, "qk_rope_head_dim"),
                    .value_width = read_size(config, "v_head_dim"),
                    .bias = config.flag("attention_bias")};
  if (config.find<int>("q_lora_rank")) shape.query_rank = read_size(config, "q_lora_rank");
  if (!config.find<bool>("rope_interleave").value_or(true)) shape.pairs = RotaryPairs::halves;
  if (shape.rotary_width % 2 != 0) config.reject_value("qk_rope_head_dim", "even");
  shape.rotary = read_rotary(config, shape.rotary_width);
  if (2 * std::ssize(shape.rotary.frequencies) != shape.rotary_width) {
    config.reject("partial_rotary_factor", "is not supported with latent attention");
  }
  shape.scale = shape.rotary.score_gain / std::sqrt(shape.content_width + shape.rotary_width);
  return shape;
}

LatentAttention::Scratch::Scratch(Backend& backend, const LatentShape& shape, int rows)
    : compressed_queries(shape.query_rank ? backend.make_activations(rows, *shape.query_rank)
                                          : nullptr),
      content_queries(backend.make_activations(rows, shape.heads * shape.content_width)),
      rotary_queries(backend.make_activations(rows, shape.heads * shape.rotary_width)),
      latent_queries(backend.make_activations(rows, shape.heads * shape.latent_width)),
      keys(backend.make_activations(rows, shape.latent_width + shape.rotary_width)),
      latent_results(backend.make_activations(rows, shape.heads * shape.latent_width)) {}

LatentAttention::LatentAttention(WeightLoader& loader, const std::string& name, int layer,
                                 int hidden_width, const LatentShape& shape, const Shard& shard)
    : backend_(loader.backend()),
      layer_(layer),
      shape_(shape),
      own_heads_(heads_of_rank(shape.heads, shard)) {
  load_queries(loader, name, hidden_width);
  load_keys_and_values(loader, name, hidden_width);
  output_ = loader.load_share(
      loader.take({{name + ".o_proj", hidden_width}}, shape.heads_width(), shape.bias), shard);
}

void LatentAttention::add_to_cache(CacheShape& cache) const {
  cache.layers = layer_ + 1;
  cache.query_heads = own_heads_.count;
  cache.kv_heads = 1;
  cache.head_width = shape_.latent_width + shape_.rotary_width;
  cache.latent_width = shape_.latent_width;
}

void LatentAttention::attend(const Activations& hidden, const Norm& norm, const Activations* angles,
                             Scratch& scratch, Activations& heads) const {
  make_queries(hidden, norm, scratch);
  backend_.linear(hidden, norm, *keys_, Write::replace, *scratch.keys);
  backend_.attention().attend_latent(
      {*scratch.latent_queries, *scratch.rotary_queries, *scratch.keys},
      {.layer = layer_,
       .scale = shape_.scale,
       .key_norm = latent_norm_.get(),
       .angles = angles,
       .pairs = shape_.pairs},
      *scratch.latent_results);
  backend_.linear_per_head(*scratch.latent_results, out_of_latent_, heads);
}

void LatentAttention::output(const Activations& heads, const Write& write, Activations& out) const {
  backend_.linear(heads, Norm{}, *output_, write, out);
}

void LatentAttention::load_queries(WeightLoader& loader, const std::string& name,
                                   int hidden_width) {
  const std::optional<int> rank = shape_.query_rank;
  if (rank) {
    compress_queries_ =
        loader.load(loader.take({{name + ".q_a_proj", *rank}}, hidden_width, shape_.bias));
    query_norm_ = NormLayer(loader, name + ".q_a_layernorm", *rank, kLatentNorm);
  }
  const int heads = shape_.heads;
  const int content = shape_.content_width;
  const int rotary = shape_.rotary_width;
  const MatrixSource whole =
      loader.take({{name + (rank ? ".q_b_proj" : ".q_proj"), heads * (content + rotary)}},
                  rank.value_or(hidden_width), /*biased=*/false);
  const int per_head = content + rotary;
  content_queries_ =
      loader.load(from_each_head(whole, own_heads_, per_head, {0, content}, "content"));
  rotary_queries_ =
      loader.load(from_each_head(whole, own_heads_, per_head, {content, rotary}, "rotary"));
}

// A head's key is K * latent, so its product with a query is (K transposed * query) . latent.
void LatentAttention::load_keys_and_values(WeightLoader& loader, const std::string& name,
                                           int hidden_width) {
  const int latent = shape_.latent_width;
  keys_ = loader.load(loader.take({{name + ".kv_a_proj_with_mqa", latent + shape_.rotary_width}},
                                  hidden_width, shape_.bias));
  latent_norm_ = NormLayer(loader, name + ".kv_a_layernorm", latent, kLatentNorm);

  const int heads = shape_.heads;
  const int content = shape_.content_width;
  const int per_head = content + shape_.value_width;
  MatrixSource whole =
      loader.take({{name + ".kv_b_proj", heads * per_head}}, latent, /*biased=*/false);
  MatrixPart& weights = whole.parts.front();
  weights = without_rounding(weights);
  for (int head = own_heads_.first; head < own_heads_.end(); ++head) {
    // A bias of the keys would add the same to all of a query's scores, which changes nothing.
    MatrixSource keys = share_of(whole, fmt::format("key {}", head));
    keys.parts = {transposed(weights.slice(head * per_head, content))};
    if (weights.floats() == nullptr && !whole.requantize) keys.format = WeightFormat::f32;
    into_latent_.push_back(loader.load(keys));
    MatrixSource values = share_of(whole, fmt::format("value {}", head));
    add_outputs(whole, head * per_head + content, shape_.value_width, values);
    out_of_latent_.push_back(loader.load(values));
  }
}

void LatentAttention::make_queries(const Activations& hidden, const Norm& norm,
                                   Scratch& scratch) const {
  const bool compressed = compress_queries_ != nullptr;
  if (compressed) {
    backend_.linear(hidden, norm, *compress_queries_, Write::replace, *scratch.compressed_queries);
  }
  const Activations& in = compressed ? *scratch.compressed_queries : hidden;
  const Norm in_norm = compressed ? query_norm_.get() : norm;
  backend_.linear(in, in_norm, *content_queries_, Write::replace, *scratch.content_queries);
  backend_.linear(in, in_norm, *rotary_queries_, Write::replace, *scratch.rotary_queries);
  backend_.linear_per_head(*scratch.content_queries, into_latent_, *scratch.latent_queries);
}

}  // namespace tokenmill
