#include <gmock/gmock.h>

#include <random>

#include "backend/cpu/cpu_backend.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/error_of.h"
#include "models/fixture.h"
#include "parallel/thread_ranks.h"

// A split model must give the very bits of a whole one, which other tests hold to Transformers'.
namespace tokenmill {
namespace {

namespace fs = std::filesystem;
using parallel::Layout;
using testing::HasSubstr;

constexpr int kLength = 41;
constexpr StepLimits kLimits{.rows = 2 * kLength, .positions = kLength};

struct Trial {
  fs::path model;
  std::optional<WeightFormat> quantization;
  KvFormat kv_format = KvFormat::f16;
  std::string isa;
  fs::path adapter;
};

// Two sequences, of which the second takes any adapter: a chunk without logits, one with, then
// single rows. Rank 0 gets the logits.
std::vector<float> run_rank(const Trial& trial, const ModelConfig& config, Collectives* others) {
  ThreadPool pool(1);
  const auto backend = make_cpu_backend(
      pool, {.isa = trial.isa, .poison_unused_memory = true, .collectives = others});
  const Shard shard = others != nullptr ? others->shard() : Shard();
  const auto model =
      load_model(config, *backend,
                 {.quantization = trial.quantization, .limits = kLimits, .shard = shard})
          .model;
  if (!trial.adapter.empty()) model->load_adapter(0, trial.adapter, 32);

  LogitsCase input{.tokens = std::vector<TokenId>(kLength), .positions = {20, 21, 37, 38, 39, 40}};
  std::mt19937 random(1);
  for (TokenId& token : input.tokens) token = static_cast<TokenId>(random() % config.vocab_size);
  const CacheSpec spec{model->cache_shape(), trial.kv_format};
  const int pages = pages_for(input, spec);
  const auto cache = backend->make_cache(spec, 2 * pages, kLimits);

  std::vector<float> logits;
  for (const Range rows : {Range{0, 19}, {19, 20}, {39, 1}, {40, 1}}) {
    StepPlan plan;
    for (const int end_page : {pages, 2 * pages})
      add_span(input, rows.first, rows.count, spec, end_page, plan);
    if (!trial.adapter.empty()) plan.sequences.back().adapter = 0;
    model->forward(plan, *cache);
    if (shard.stage > 0) continue;
    model->take_back(plan);
    const int count = static_cast<int>(plan.logit_rows.size());
    const std::span<float> step =
        config.task == ModelTask::generate ? model->logits(0, count) : model->states(0, count);
    logits.insert(logits.end(), step.begin(), step.end());
  }
  return logits;
}

std::vector<Layout> layouts_for(const ModelConfig& config) {
  std::vector<Layout> layouts;
  for (const auto& [tensor, stages] : {std::pair{2, 1}, {3, 1}, {4, 1}, {1, 2}, {1, 3}, {2, 2}}) {
    if (tensor > config.query_heads || stages > config.layers) continue;
    layouts.push_back({tensor, stages, false, {tensor * stages}});
    if (tensor > 1 && tensor <= config.experts)
      layouts.push_back({tensor, stages, true, {tensor * stages}});
  }
  return layouts;
}

// Returns how many layouts it has tried.
int expect_same_bits(const Trial& trial) {
  const ModelConfig config = read_model_config(trial.model);
  const std::vector<float> whole = run_rank(trial, config, nullptr);
  const std::vector<Layout> layouts = layouts_for(config);
  for (const Layout& layout : layouts) {
    parallel::ThreadRanks ranks(layout, sizeof(float) * kLimits.rows * config.hidden_width);
    ranks.on_each([&](int rank) {
      const std::vector<float> logits = run_rank(trial, config, &ranks.mesh(rank));
      if (rank > 0) return;
      EXPECT_EQ(largest_difference(logits, whole), 0)
          << trial.model << " as " << layout.tensor_size << "x" << layout.stages
          << (layout.whole_experts ? " with whole experts" : "") << " on " << trial.isa;
    });
  }
  return static_cast<int>(layouts.size());
}

TEST(SplitModel, GivesTheSameBitsInEveryFamily) {
  for (const std::string& name : decoder_fixtures())
    EXPECT_GT(expect_same_bits({fixture_folder(name)}), 0);
}

TEST(SplitModel, GivesTheSameBitsInEverySavedFormat) {
  for (const char* kind : {"quantized", "ascend", "gguf"}) {
    int tried = 0;
    for (const auto& entry : fs::directory_iterator(fs::path("tests/fixtures") / kind)) {
      const fs::path file = entry.path() / "model.gguf";
      if (exists(file)) tried += expect_same_bits({file});
      if (exists(entry.path() / "config.json")) tried += expect_same_bits({entry.path()});
    }
    EXPECT_GT(tried, 10) << kind;
  }
}

TEST(SplitModel, GivesTheSameBitsWhenQuantizedOnEveryInstructionSet) {
  for (const std::string& isa : supported_isas()) {
    for (const char* name : {"tiny-qwen3-moe", "tiny-deepseek-v3", "tiny-qwen2-outliers"}) {
      for (const WeightFormat format :
           {WeightFormat::int8, WeightFormat::mxfp6, WeightFormat::int4}) {
        expect_same_bits({fixture_folder(name), format, KvFormat::mxint8, isa});
      }
    }
  }
}

TEST(SplitModel, GivesTheSameBitsWithAdapters) {
  for (const auto& adapter : fs::directory_iterator("tests/fixtures/adapters")) {
    const std::string base = read_json_file(adapter.path() / "expected.json").at("base");
    EXPECT_GT(expect_same_bits({.model = fixture_folder(base), .adapter = adapter.path()}), 0);
  }
}

size_t weight_bytes(const ModelConfig& config, const Shard& shard) {
  ThreadPool pool(1);
  const auto counter = make_cpu_backend(pool, {.measure_only = true});
  Checkpoint checkpoint = dummy_checkpoint(config, 0);
  load_model(config, checkpoint, *counter, {.limits = {1, 1}, .shard = shard});
  return counter->memory_use().weights;
}

TEST(SplitModel, EachRankOfAPublishedShapeHoldsLittleMoreThanItsShare) {
  for (const char* name : {"Qwen2.5-72B", "Qwen3-30B-A3B"}) {
    const ModelConfig config = read_model_config(fs::path("tests/fixtures/published") / name);
    const auto whole = static_cast<double>(weight_bytes(config, {}));
    for (const Shard& shard : {Shard{0, 4, 0, 2}, Shard{3, 4, 1, 2, true}}) {
      EXPECT_NEAR(static_cast<double>(weight_bytes(config, shard)) / whole, 1.0 / 8, 0.015) << name;
    }
  }
}

TEST(SplitModel, ATensorThatNoRankNeedsIsRefusedByTheRankThatAnswersForIt) {
  for (const auto& [name, stage] : {std::pair{"model.layers.1.extra", 1}, {"model.extra", 0}}) {
    EditedModel model("tiny-llama");
    model.tensors[name] = model.tensors.at("model.norm.weight");
    const auto load = [&](int own) {
      load_model(model.config(), *make_backend(""), {.limits = kLimits, .shard = {0, 1, own, 2}});
    };
    EXPECT_THAT(error_of([&] { load(stage); }), HasSubstr(name));
    EXPECT_NO_THROW(load(1 - stage));
  }
}

}  // namespace
}  // namespace tokenmill
