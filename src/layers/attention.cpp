#include "layers/attention.h"

#include <algorithm>
#include <cmath>

namespace tokenmill {
namespace {

// Ordinary key channels are of the order of 1. One this large costs the rest of its block 4 bits.
constexpr float kOutlierSize = 16;

bool has_outliers(std::span<const float> channels) {
  return std::ranges::any_of(channels, [](float value) { return std::abs(value) > kOutlierSize; });
}

std::vector<Projection> input_projections(const std::string& name, const AttentionShape& shape) {
  const auto projection = [&](int index, int outputs) {
    return Projection{name + "." + shape.names.inputs.at(index), outputs, shape.transposed};
  };
  if (shape.names.inputs.size() == 1) return {projection(0, shape.qkv_width())};
  return {projection(0, shape.query_width()), projection(1, shape.kv_width()),
          projection(2, shape.kv_width())};
}

// Among the stacked queries, keys and values.
std::vector<Range> own_projections(const AttentionShape& shape, const Shard& shard) {
  const HeadShares heads = share_heads(shape.query_heads, shape.kv_heads, shard);
  const Range keys = heads.own_keys.times(shape.head_width);
  return {own_part(heads.queries, shape.query_heads).times(shape.head_width),
          {shape.query_width() + keys.first, keys.count},
          {shape.query_width() + shape.kv_width() + keys.first, keys.count}};
}

void set_heads(const AttentionShape& shape, CacheShape& cache) {
  cache.query_heads = shape.query_heads;
  cache.kv_heads = shape.kv_heads;
  cache.head_width = shape.head_width;
}

}  // namespace

AttentionShape AttentionShape::of_rank(const Shard& shard) const {
  const HeadShares heads = share_heads(query_heads, kv_heads, shard);
  AttentionShape own = *this;
  own.query_heads = own_part(heads.queries, query_heads).count;
  own.kv_heads = heads.own_keys.count;
  return own;
}

Attention::Attention(WeightLoader& loader, const std::string& name, int layer, int hidden_width,
                     const AttentionShape& shape, const Shard& shard)
    : backend_(loader.backend()), layer_(layer), shape_(shape.of_rank(shard)) {
  const MatrixSource qkv =
      loader.take(input_projections(name, shape), hidden_width, shape.qkv_bias);
  qkv_ = loader.load_outputs(qkv, own_projections(shape, shard));
  output_ = loader.load_share(
      loader.take({{name + "." + shape.names.output, hidden_width, shape.transposed}},
                  shape.query_width(), shape.output_bias),
      shard);

  if (shape.head_norm_epsilon) {
    const NormShape norm{shape.head_norm_kind, *shape.head_norm_epsilon};
    query_norm_ = NormLayer(loader, name + ".q_norm", shape.head_width, norm);
    key_norm_ = NormLayer(loader, name + ".k_norm", shape.head_width, norm);
    has_key_outliers_ = key_norm_.largest_gain() > kOutlierSize;
  }
  if (shape.qkv_bias) {
    const auto key_bias = std::span(qkv.bias).subspan(shape.query_width(), shape.kv_width());
    has_key_outliers_ |= has_outliers(key_bias);
  }
}

void Attention::add_to_cache(CacheShape& cache) const {
  set_heads(shape_, cache);
  cache.layers = layer_ + 1;
  cache.windows.push_back(shape_.window);
  if (has_key_outliers_) cache.layers_with_key_outliers.push_back(layer_);
}

void Attention::attend(const Activations& hidden, const Norm& norm, const Activations* angles,
                       Activations& qkv, Activations& heads) const {
  backend_.linear(hidden, norm, *qkv_, Write::replace, qkv);
  backend_.attention().attend(qkv,
                              {.layer = layer_,
                               .scale = shape_.scale,
                               .query_norm = query_norm_.get(),
                               .key_norm = key_norm_.get(),
                               .angles = angles,
                               .pairs = shape_.pairs,
                               .soft_cap = shape_.soft_cap},
                              heads);
}

void Attention::output(const Activations& heads, const Write& write, Activations& out) const {
  backend_.linear(heads, Norm{}, *output_, write, out);
}

std::unique_ptr<KvCache> make_span_cache(Backend& backend, const AttentionShape& shape,
                                         KvFormat format, const StepLimits& limits, int max_spans) {
  CacheSpec spec{.shape = {.layers = 1}, .format = format, .bidirectional = true};
  set_heads(shape, spec.shape);
  const int pages = first_span_page(spec, limits.rows, std::min(max_spans, limits.rows));
  return backend.make_cache(spec, pages, limits);
}

}  // namespace tokenmill
