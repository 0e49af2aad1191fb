#include "models/decoder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace tokenmill {
namespace {

struct Layer {
  Layer(const DecoderShape& shape, WeightLoader& loader, const std::string& name, int index)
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

class Decoder final : public Model {
 public:
  Decoder(const DecoderShape& shape, WeightLoader& loader, const StepLimits& limits)
      : backend_(loader.backend()),
        vocab_size_(shape.vocab_size),
        cache_shape_{.layers = shape.layers,
                     .query_heads = shape.attention.query_heads,
                     .kv_heads = shape.attention.kv_heads,
                     .head_width = shape.attention.head_width},
        frequencies_(backend_.load_vector(shape.rotary.frequencies)),
        rotary_scale_(shape.rotary.scale) {
    // The largest tensors go first, while there is the most room for both forms of them.
    load_vocabulary(shape, loader);
    load_layers(shape, loader);
    make_activations(shape, limits.rows);
  }

  int vocab_size() const override { return vocab_size_; }
  const CacheShape& cache_shape() const override { return cache_shape_; }

  void forward(const StepPlan& plan, KvCache& cache) override {
    kept_rows_ = static_cast<int>(plan.logit_rows.size());
    backend_.begin_step(plan, cache);
    backend_.embed(*embedding_, *hidden_);
    backend_.rotary_angles(*frequencies_, rotary_scale_, *angles_);
    for (const Layer& layer : layers_) {
      layer.attention.attend(*hidden_, layer.attention_norm.get(), *angles_, *qkv_, *heads_);
      if (&layer == &layers_.back()) {
        // Every key and value is cached now, so only the rows that need logits go on.
        if (kept_rows_ == 0) return;
        backend_.gather(*heads_, plan.logit_rows, *heads_);
        backend_.gather(*hidden_, plan.logit_rows, *hidden_);
      }
      layer.attention.add_output(*heads_, *hidden_);
      layer.mlp.add_to(*hidden_, layer.mlp_norm.get(), *inner_);
    }
  }

  std::span<float> logits(int first, int count) override {
    check(first >= 0 && count >= 0 && count <= kLogitSliceRows && first + count <= kept_rows_,
          "logits are read in slices of the step's logit rows");
    if (count == 0) return {};
    backend_.gather(*hidden_, std::span(row_numbers_).subspan(first, count), *slice_);
    backend_.linear(*slice_, final_norm_.get(), head_ ? *head_ : *embedding_, Write::replace,
                    *logits_);
    return backend_.read(*logits_);
  }

 private:
  void load_vocabulary(const DecoderShape& shape, WeightLoader& loader) {
    const auto load = [&](const char* name) {
      return loader.load_vocabulary(name, shape.vocab_size, shape.hidden_width);
    };
    // Tied weights are saved under either name, or both.
    Checkpoint& checkpoint = loader.checkpoint();
    const bool saved_as_head = shape.tied_head && checkpoint.contains("lm_head.weight") &&
                               !checkpoint.contains("model.embed_tokens.weight");
    embedding_ = load(saved_as_head ? "lm_head" : "model.embed_tokens");
    if (shape.tied_head) {
      checkpoint.discard("lm_head.weight");
    } else {
      head_ = load("lm_head");
    }
  }

  void load_layers(const DecoderShape& shape, WeightLoader& loader) {
    for (int index = 0; index < shape.layers; ++index) {
      layers_.emplace_back(shape, loader, fmt::format("model.layers.{}", index), index);
      if (layers_.back().attention.has_key_outliers()) {
        cache_shape_.layers_with_key_outliers.push_back(index);
      }
    }
    final_norm_ = RmsNorm(loader, "model.norm", shape.hidden_width, shape.norm_epsilon);
    // Older checkpoints also saved these tables, which follow from the config.
    for (const char* table : {"inv_freq", "cos_cached", "sin_cached"}) {
      loader.checkpoint().discard(fmt::format(".rotary_emb.{}", table));
    }
  }

  void make_activations(const DecoderShape& shape, int rows) {
    hidden_ = backend_.make_activations(rows, shape.hidden_width);
    angles_ = backend_.make_activations(rows, shape.attention.head_width);
    qkv_ = backend_.make_activations(rows, shape.attention.qkv_width());
    heads_ = backend_.make_activations(rows, shape.attention.query_width());
    inner_ = backend_.make_activations(rows, shape.mlp.inner_width);
    const int slice_rows = std::min(rows, kLogitSliceRows);
    slice_ = backend_.make_activations(slice_rows, shape.hidden_width);
    logits_ = backend_.make_activations(slice_rows, shape.vocab_size);
    row_numbers_.resize(rows);
    std::iota(row_numbers_.begin(), row_numbers_.end(), 0);
  }

  Backend& backend_;
  int vocab_size_;
  CacheShape cache_shape_;

  std::unique_ptr<Vector> frequencies_;
  float rotary_scale_;
  std::unique_ptr<Matrix> embedding_;
  std::unique_ptr<Matrix> head_;  // Null if the embedding serves as the head.
  std::vector<Layer> layers_;
  RmsNorm final_norm_;

  std::unique_ptr<Activations> hidden_;  // The residual stream.
  std::unique_ptr<Activations> angles_;
  std::unique_ptr<Activations> qkv_;
  std::unique_ptr<Activations> heads_;
  std::unique_ptr<Activations> inner_;
  std::unique_ptr<Activations> slice_;  // The rows of hidden_ that logits() was asked for.
  std::unique_ptr<Activations> logits_;
  std::vector<int32_t> row_numbers_;  // 0, 1, 2...
  int kept_rows_ = 0;
};

}  // namespace

std::unique_ptr<Model> load_decoder(const DecoderShape& shape, WeightLoader& loader,
                                    const StepLimits& limits) {
  return std::make_unique<Decoder>(shape, loader, limits);
}

}  // namespace tokenmill
