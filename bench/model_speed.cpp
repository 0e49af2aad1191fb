// Prints a real model's decode and prefill speed as shares of this machine's ceilings.

#include "base/json.h"
#include "ceilings.h"
#include "machine.h"
#include "models/registry.h"
#include "run.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr int kStepRows = 512;
constexpr int kShortPromptTokens = 32;
constexpr int kDecodeTokens = 8;
constexpr int kDecodeRounds = 21;
constexpr int kPrefillRounds = 3;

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
  int prompt_tokens = 1024;
  std::string only;
  app.add_option("model", folder, "A folder or a GGUF file")->required();
  app.add_option("--prompt-tokens", prompt_tokens)
      ->check(CLI::Range(kShortPromptTokens + kDecodeTokens, 1 << 20));
  app.add_option("--only", only)->check(CLI::IsMember({"decode", "prefill"}));
  app.add_option("--quantization", quantization)
      ->transform(CLI::CheckedTransformer(by_name(kWeightFormats)));
  app.add_option("--kv", kv_format)->transform(CLI::CheckedTransformer(by_name(kKvFormats)));
  CLI11_PARSE(app, argc, argv);

  ThreadPool pool(machine.threads);
  const Gauge gauge(pool, machine.isa);
  const auto backend = make_cpu_backend(pool, {machine.isa});
  const ModelConfig config = read_model_config(folder);
  const StepLimits limits{kStepRows, prompt_tokens};
  std::unique_ptr<Model> model;
  const double load_seconds = seconds_of([&] {
    model = load_model(config, *backend, {.quantization = quantization, .limits = limits}).model;
  });
  const auto cache =
      backend->make_cache({model->cache_shape(), kv_format.value_or(backend->native_kv_format())},
                          divide_up(prompt_tokens, kPageTokenMultiple), limits);
  const auto step = [&](int first_position, int rows) {
    StepPlan plan{.logit_rows = {rows - 1}};
    add_sequence(plan, first_position, rows);
    model->forward(plan, *cache);
    model->logits(0, 1);
  };

  const double weight_bytes = backend->memory_use().weights;
  const double operations = 2 * prefill_weights(config, model->cache_shape());
  const auto read_prompt = [&] {
    for (int first = 0; first < prompt_tokens; first += kStepRows) {
      step(first, std::min(kStepRows, prompt_tokens - first));
    }
  };
  const auto generate = [&] {
    for (int i = 0; i < kDecodeTokens; ++i) step(kShortPromptTokens + i, 1);
  };

  fmt::print("load:    {:.0f} MB of weights in {:.2f} s\n", weight_bytes / 1e6, load_seconds);
  if (only != "prefill") {
    step(0, kShortPromptTokens);
    const Share decode = measure_share(
        kDecodeRounds, [&] { return kDecodeTokens / seconds_of(generate); },
        [&] { return gauge.read_bytes_per_second() / weight_bytes; });
    fmt::print("decode:  {:.1f} tokens/s, {:.1f} GB/s, {:.0f}% of the memory rate\n", decode.rate,
               decode.rate * weight_bytes / 1e9, 100 * decode.of_ceiling);
  }
  if (only != "decode") {
    // The median leaves out the first round, which touches fresh memory.
    const Share prefill = measure_share(
        kPrefillRounds, [&] { return prompt_tokens / seconds_of(read_prompt); },
        [&] { return gauge.int8_ops_per_second() / operations; });
    fmt::print("prefill: {:.0f} tokens/s, {:.0f} GOPS in linear layers, {:.0f}% of the int8 peak\n",
               prefill.rate, prefill.rate * operations / 1e9, 100 * prefill.of_ceiling);
  }
  return 0;
}

}  // namespace
}  // namespace tokenmill::bench

int main(int argc, char** argv) {
  return tokenmill::bench::run_main(tokenmill::bench::run, argc, argv);
}
