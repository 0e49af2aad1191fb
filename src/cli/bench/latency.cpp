#include <algorithm>
#include <random>

#include "base/json.h"
#include "cli/arguments.h"
#include "cli/bench/bench.h"
#include "cli/bench/distribution.h"
#include "cli/bench/offline.h"
#include "cli/output.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"

namespace tokenmill::bench {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill bench latency --model MODEL [OPTIONS]\n\n"
    "Times one batch of random prompts through the engine, again and again. It also takes the\n"
    "options of 'tokenmill serve' (see --help=all), but prefix caching is off unless asked for.\n";

struct LatencyOptions {
  int input_tokens = 32;
  int output_tokens = 128;
  int batch_size = 8;
  int warmups = 10;
  int iterations = 30;
  OfflineOptions offline;
};

options::Group batch_flags(LatencyOptions& latency) {
  using namespace options::rows;
  using options::variable;
  // clang-format off
  return {"Batch", {
      works("--input-len", integer(1, 1 << 24), variable(latency.input_tokens),
            "Tokens of each prompt."),
      works("--output-len", integer(1), variable(latency.output_tokens), "Tokens of each output."),
      works("--batch-size", integer(1), variable(latency.batch_size), "Prompts in the batch."),
      works("--num-iters-warmup", integer(), variable(latency.warmups), "Runs that do not count."),
      works("--num-iters", integer(1), variable(latency.iterations), "Runs that are timed."),
  }};
  // clang-format on
}

// Otherwise every run but the first would find its prompts computed.
options::Resolved resolve_without_prefix_cache(options::Settings& settings) {
  if (!settings.get("--enable-prefix-caching")) settings.set("enable-prefix-caching", false);
  return settings.resolve();
}

std::vector<Job> draw_jobs(const LatencyOptions& latency, int vocab_size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::uniform_int_distribution<TokenId> pick(0, vocab_size - 1);
  std::vector<Job> jobs(latency.batch_size,
                        {std::vector<TokenId>(latency.input_tokens), latency.output_tokens});
  for (Job& job : jobs) std::ranges::generate(job.prompt, [&] { return pick(random); });
  return jobs;
}

Json report(const std::vector<double>& seconds) {
  const Distribution distribution(seconds);
  Json result = {{"avg_latency", distribution.mean()}, {"latencies", seconds}};
  fmt::print("Avg latency: {} seconds\n", distribution.mean());
  for (const int percent : {10, 25, 50, 75, 90, 99}) {
    fmt::print("{}% percentile latency: {} seconds\n", percent, distribution.percentile(percent));
    result["percentiles"][std::to_string(percent)] = distribution.percentile(percent);
  }
  return result;
}

}  // namespace

int run_latency(std::span<const std::string> arguments) {
  LatencyOptions latency;
  const auto options =
      read_flags(arguments, {.usage = kUsage,
                             .own = {batch_flags(latency), offline_flags(latency.offline)},
                             .inherited = options::table(),
                             .resolve = resolve_without_prefix_cache});
  if (!options) return 0;
  const ResultFile file(latency.offline.output_json);
  ModelParts model = load_model_parts(*options);
  const std::vector<Job> jobs = draw_jobs(latency, model.compute.engine->config().vocab_size,
                                          options->engine.seed.value_or(0));

  const auto time_runs = [&](const std::string& name, int runs) {
    auto progress = start_progress(name, runs, !latency.offline.disable_progress);
    std::vector<double> seconds;
    while (std::ssize(seconds) < runs) {
      seconds.push_back(run_batch(model, jobs, latency.offline).seconds);
      if (progress) progress->update(seconds.size());
    }
    return seconds;
  };
  time_runs("Warm-up runs", latency.warmups);
  file.write(report(time_runs("Timed runs", latency.iterations)));
  return 0;
}

}  // namespace tokenmill::bench
