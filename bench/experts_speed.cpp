// Prints how fast a mixture of experts reads its active weights, as a share of the memory rate.

#include <random>

#include "ceilings.h"
#include "dummy_layers.h"
#include "run.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr StepLimits kLimits{.rows = 512, .positions = 512};
constexpr int kContextTokens = 32;
constexpr int kDecodeTokens = 16;
constexpr int kDecodeRounds = 21;
constexpr int kPrefillRounds = 5;

// The size of the same model with no more experts than a token uses. Its router is smaller too.
double active_bytes(const DummyLayers& layers, ThreadPool& pool, const std::string& isa) {
  const Json json = *layers.config().json;
  Json overrides = Json::object();
  for (const char* key : {"num_experts", "num_local_experts"}) {
    if (json.contains(key)) overrides[key] = json.at("num_experts_per_tok");
  }
  if (overrides.empty()) throw Error("{} has no num_experts or num_local_experts", layers.folder);
  const auto backend = make_cpu_backend(pool, {.isa = isa, .measure_only = true});
  layers.load(layers.config(overrides), *backend, kLimits);
  return backend->memory_use().weights;
}

int run(int argc, char** argv) {
  CLI::App app("Times random layers of a mixture of experts against the memory rate");
  MachineOptions machine(app);
  DummyLayers layers(app);
  CLI11_PARSE(app, argc, argv);

  ThreadPool pool(machine.threads);
  const Gauge gauge(pool, machine.isa);
  const double bytes = active_bytes(layers, pool, machine.isa);
  const auto backend = make_cpu_backend(pool, {machine.isa});
  const auto model = layers.load(layers.config(), *backend, kLimits);
  const auto cache = backend->make_cache({model->cache_shape(), backend->native_kv_format()},
                                         kLimits.positions / kPageTokenMultiple, kLimits);
  std::mt19937 random(1);
  const auto step = [&](int first_position, int rows) {
    StepPlan plan = even_step(1, first_position, rows);
    // Else the same few experts would be chosen each time.
    for (TokenId& token : plan.tokens) token = random() % model->vocab_size();
    // Else all other rows would skip the last layer's experts.
    plan.logit_rows.resize(rows);
    std::iota(plan.logit_rows.begin(), plan.logit_rows.end(), 0);
    model->forward(plan, *cache);
  };
  const auto generate = [&] {
    for (int i = 0; i < kDecodeTokens; ++i) step(kContextTokens + i, 1);
  };

  const double prefill_seconds = best_seconds(kPrefillRounds, [&] { step(0, kLimits.rows); });
  const Share decode = measure_share(
      kDecodeRounds, [&] { return kDecodeTokens / seconds_of(generate); },
      [&] { return gauge.read_bytes_per_second() / bytes; });

  fmt::print("weights: {:.0f} MB, of which {:.0f} MB are active\n",
             backend->memory_use().weights / 1e6, bytes / 1e6);
  fmt::print("decode:  {:.1f} tokens/s, {:.1f} GB/s, {:.0f}% of the memory rate\n", decode.rate,
             decode.rate * bytes / 1e9, 100 * decode.of_ceiling);
  fmt::print("prefill: {:.0f} tokens/s\n", kLimits.rows / prefill_seconds);
  return 0;
}

}  // namespace
}  // namespace tokenmill::bench

int main(int argc, char** argv) {
  return tokenmill::bench::run_main(tokenmill::bench::run, argc, argv);
}
