// Prints a real model's decode and prefill speed as shares of this machine's ceilings.

#include "base/json.h"
#include "ceilings.h"
#include "machine.h"
#include "models/registry.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr int kStepRows = 512;
constexpr int kPromptTokens = 1024;
constexpr int kShortPromptTokens = 32;
constexpr int kDecodeTokens = 64;
constexpr int kRuns = 3;

// Weights of the linear layers that a prompt token passes. It stops at the last layer's attention.
double prefill_weights(const ModelConfig& config, const CacheShape& shape) {
  const double hidden = config.json->at("hidden_size");
  const double inner = config.json->at("intermediate_size");
  const double qkv = hidden * (shape.query_heads + 2 * shape.kv_heads) * shape.head_width;
  const double rest = hidden * (shape.query_heads * shape.head_width + 3 * inner);
  return shape.layers * qkv + (shape.layers - 1) * rest;
}

int run(int argc, char** argv) {
  CLI::App app("Times one stream of a model against this machine's ceilings");
  MachineOptions machine(app);
  std::string folder;
  std::optional<WeightFormat> quantization;
  std::optional<KvFormat> kv_format;
  app.add_option("folder", folder)->required();
  app.add_option("--quantization", quantization)
      ->transform(CLI::CheckedTransformer(by_name(kWeightFormats)));
  app.add_option("--kv", kv_format)->transform(CLI::CheckedTransformer(by_name(kKvFormats)));
  CLI11_PARSE(app, argc, argv);

  ThreadPool pool(machine.threads);
  const Ceilings ceilings = measure_ceilings(pool, machine.isa);
  const auto backend = make_cpu_backend(pool, {machine.isa});
  const ModelConfig config = read_model_config(folder);
  const StepLimits limits{kStepRows, kPromptTokens};
  std::unique_ptr<Model> model;
  const double load_seconds = seconds_of([&] {
    model = load_model(config, *backend, {.quantization = quantization, .limits = limits}).model;
  });
  const auto cache =
      backend->make_cache({model->cache_shape(), kv_format.value_or(backend->native_kv_format())},
                          kPromptTokens / kPageTokenMultiple, limits);
  const auto step = [&](int first_position, int rows) {
    StepPlan plan{.logit_rows = {rows - 1}};
    add_sequence(plan, first_position, rows);
    model->forward(plan, *cache);
    model->logits(0, 1);
  };

  const double prefill = best_seconds(kRuns, [&] {
    for (int first = 0; first < kPromptTokens; first += kStepRows) step(first, kStepRows);
  });
  const double decode = best_seconds(kRuns, [&] {
    for (int i = 0; i < kDecodeTokens; ++i) step(kShortPromptTokens + i, 1);
  });

  const double weight_bytes = backend->memory_use().weights;
  const double read_rate = weight_bytes * kDecodeTokens / decode;
  const double operations = 2 * prefill_weights(config, model->cache_shape()) * kPromptTokens;
  fmt::print("load:    {:.0f} MB of weights in {:.2f} s\n", weight_bytes / 1e6, load_seconds);
  fmt::print("decode:  {:.1f} tokens/s, {:.1f} GB/s, {:.0f}% of the memory rate\n",
             kDecodeTokens / decode, read_rate / 1e9,
             100 * read_rate / ceilings.read_bytes_per_second);
  fmt::print("prefill: {:.0f} tokens/s, {:.0f} GOPS in linear layers, {:.0f}% of the int8 peak\n",
             kPromptTokens / prefill, operations / prefill / 1e9,
             100 * operations / prefill / ceilings.int8_ops_per_second);
  return 0;
}

}  // namespace
}  // namespace tokenmill::bench

int main(int argc, char** argv) try {
  return tokenmill::bench::run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
