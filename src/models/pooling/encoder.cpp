#include "models/pooling/encoder.h"

#include <algorithm>

#include "base/error.h"
#include "layers/norm.h"
#include "layers/position_embedding.h"
#include "models/pooling/head.h"
#include "models/pooling/pool.h"

namespace tokenmill {
namespace {

// Older checkpoints call a LayerNorm's tensors gamma and beta.
NormLayer load_norm(WeightLoader& loader, const std::string& parent, const EncoderShape& shape) {
  const std::string name = parent + ".LayerNorm";
  loader.checkpoint().rename(name + ".gamma", name + ".weight");
  loader.checkpoint().rename(name + ".beta", name + ".bias");
  return {loader, name, shape.hidden_width, {NormKind::layer, shape.norm_epsilon}};
}

struct EncoderLayer {
  EncoderLayer(const EncoderShape& shape, WeightLoader& loader, const std::string& name)
      : attention(loader, name + ".attention", 0, shape.hidden_width, shape.attention),
        attention_norm(load_norm(loader, name + ".attention.output", shape)),
        mlp(loader, name, shape.hidden_width, shape.mlp),
        mlp_norm(load_norm(loader, name + ".output", shape)) {}

  Attention attention;
  NormLayer attention_norm;
  Mlp mlp;
  NormLayer mlp_norm;
};

class Encoder final : public Model {
 public:
  Encoder(const EncoderShape& shape, const PoolingRecipe& recipe, const std::string& prefix,
          WeightLoader& loader, const StepLimits& limits)
      : backend_(loader.backend()),
        vocab_size_(shape.vocab_size),
        hidden_width_(shape.hidden_width),
        token_types_(shape.token_types),
        modes_(recipe.modes),
        words_(loader.load_vocabulary(prefix + "embeddings.word_embeddings", shape.vocab_size,
                                      shape.hidden_width)),
        types_(loader.load_table(prefix + "embeddings.token_type_embeddings", shape.token_types,
                                 shape.hidden_width)),
        positions_(loader, prefix + "embeddings.position_embeddings", shape.position_rows,
                   shape.hidden_width, limits.rows, shape.first_position_row),
        input_norm_(load_norm(loader, prefix + "embeddings", shape)),
        head_(backend_, pooled_width(), kLogitSliceRows) {
    for (int index = 0; index < shape.layers; ++index) {
      layers_.emplace_back(shape, loader, fmt::format("{}encoder.layer.{}", prefix, index));
    }
    if (recipe.task == ModelTask::classify) {
      head_.add(loader, {shape.classifier_hidden, hidden_width_}, true, Activation::tanh);
      head_.add(loader, {shape.classifier_output, static_cast<int>(recipe.rules.labels.size())},
                true, Activation::none);
    }
    for (const DenseModule& module : recipe.dense) head_.add(loader, module);
    make_work_space(shape, loader.main_format(), limits);
  }

  int vocab_size() const override { return vocab_size_; }
  int state_width() const override { return head_.width(); }
  const CacheShape& cache_shape() const override { return no_cache_; }

  void forward(const StepPlan& plan, KvCache& /*cache*/) override {
    note_sources(plan);
    backend_.begin_step(plan, *keys_and_values_);
    embed(plan);
    for (const EncoderLayer& layer : layers_) {
      layer.attention.attend(*hidden_, Norm{}, nullptr, *qkv_, *heads_);
      layer.attention.output(*heads_, Write::add, *hidden_);
      backend_.normalize(*hidden_, layer.attention_norm.get(), Write::replace, *hidden_);
      layer.mlp.run(*hidden_, Norm{}, *inner_, Write::add, *hidden_);
      backend_.normalize(*hidden_, layer.mlp_norm.get(), Write::replace, *hidden_);
    }
  }

  std::span<float> logits(int /*first*/, int /*count*/) override {
    check(false, "logits are read only from a model with a head");
    return {};
  }

  std::span<float> states(int first, int count) override {
    check(first >= 0 && count >= 0 && count <= kLogitSliceRows &&
              first + count <= std::ssize(sources_),
          "states are read in slices of the step's logit rows");
    if (count == 0) return {};
    const std::span<const float> rows = backend_.read(*hidden_);
    size_t filled = 0;
    for (const RowRange& source : std::span(sources_).subspan(first, count)) {
      for (const PoolingMode mode : modes_) {
        pool(mode == PoolingMode::all ? PoolingMode::first : mode,
             rows.subspan(source.first * hidden_width_, source.count * hidden_width_),
             std::span(pooled_rows_).subspan(filled, hidden_width_));
        filled += hidden_width_;
      }
    }
    backend_.write(std::span(pooled_rows_).first(filled), *pooled_);
    return backend_.read(head_.run(*pooled_));
  }

 private:
  struct RowRange {
    size_t first = 0;
    size_t count = 0;
  };

  int pooled_width() const { return hidden_width_ * static_cast<int>(modes_.size()); }

  void make_work_space(const EncoderShape& shape, WeightFormat format, const StepLimits& limits) {
    const KvFormat kv = format == WeightFormat::f32 ? KvFormat::f32 : backend_.native_kv_format();
    keys_and_values_ = make_span_cache(backend_, shape.attention, kv, limits, limits.rows);
    hidden_ = backend_.make_activations(limits.rows, hidden_width_);
    qkv_ = backend_.make_activations(limits.rows, shape.attention.qkv_width());
    heads_ = backend_.make_activations(limits.rows, shape.attention.query_width());
    inner_ = backend_.make_activations(limits.rows, shape.mlp.inner_width);
    pooled_ = backend_.make_activations(kLogitSliceRows, pooled_width());
    pooled_rows_.resize(static_cast<size_t>(kLogitSliceRows) * pooled_width());
    type_ids_.reserve(limits.rows);
    sources_.reserve(limits.rows);
  }

  void note_sources(const StepPlan& plan) {
    sources_.clear();
    auto span = plan.sequences.begin();
    for (const int32_t row : plan.logit_rows) {
      while (row >= span->first_row + span->row_count) ++span;
      const bool alone = modes_.front() == PoolingMode::all;
      sources_.push_back({static_cast<size_t>(alone ? row : span->first_row),
                          static_cast<size_t>(alone ? 1 : span->row_count)});
    }
  }

  void embed(const StepPlan& plan) {
    // A RoBERTa has one type, though its tokenizer may mark the second text of a pair.
    type_ids_.assign(plan.tokens.size(), 0);
    std::ranges::transform(plan.token_types, type_ids_.begin(),
                           [&](int32_t type) { return std::clamp(type, 0, token_types_ - 1); });
    backend_.look_up(*words_, plan.tokens, Write::replace, *hidden_);
    backend_.look_up(*types_, type_ids_, Write::add, *hidden_);
    positions_.add_to(plan, *hidden_);
    backend_.normalize(*hidden_, input_norm_.get(), Write::replace, *hidden_);
  }

  Backend& backend_;
  int vocab_size_;
  int hidden_width_;
  int token_types_;
  std::vector<PoolingMode> modes_;
  CacheShape no_cache_;

  std::unique_ptr<Matrix> words_;
  std::unique_ptr<Matrix> types_;
  PositionEmbedding positions_;
  NormLayer input_norm_;
  std::vector<EncoderLayer> layers_;
  PoolingHead head_;

  std::unique_ptr<KvCache> keys_and_values_;  // Of one layer, for one step.
  std::unique_ptr<Activations> hidden_;
  std::unique_ptr<Activations> qkv_;
  std::unique_ptr<Activations> heads_;
  std::unique_ptr<Activations> inner_;
  std::unique_ptr<Activations> pooled_;
  std::vector<float> pooled_rows_;
  std::vector<int32_t> type_ids_;
  std::vector<RowRange> sources_;  // For each of the step's logit rows, the rows that it pools.
};

void discard_unused_heads(Checkpoint& checkpoint, const std::string& prefix, ModelTask task) {
  checkpoint.discard("embeddings.position_ids");
  checkpoint.discard("embeddings.token_type_ids");
  checkpoint.discard_prefix(prefix + "pooler.");
  for (const char* pretraining : {"cls.", "lm_head."}) checkpoint.discard_prefix(pretraining);
  if (task == ModelTask::embed) checkpoint.discard_prefix("classifier.");
}

}  // namespace

Blueprint encoder_blueprint(const EncoderShape& shape, const PoolingRecipe& recipe) {
  const int positions = shape.position_rows - shape.first_position_row;
  ModelOutline outline{.vocab_size = shape.vocab_size,
                       .max_length = positions,
                       .position_limit = positions,
                       .causal = false,
                       .layers = shape.layers,
                       .hidden_width = shape.hidden_width,
                       .query_heads = shape.attention.query_heads,
                       .kv_heads = shape.attention.kv_heads};
  recipe.apply_to(outline);
  return {outline, [=](WeightLoader& loader, const StepLimits& limits) -> std::unique_ptr<Model> {
            Checkpoint& checkpoint = loader.checkpoint();
            const std::string prefix = checkpoint.contains_prefix(shape.prefix) ? shape.prefix : "";
            auto encoder = std::make_unique<Encoder>(shape, recipe, prefix, loader, limits);
            discard_unused_heads(checkpoint, prefix, recipe.task);
            return encoder;
          }};
}

}  // namespace tokenmill
