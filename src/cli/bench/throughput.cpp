#include "base/json.h"
#include "cli/arguments.h"
#include "cli/bench/bench.h"
#include "cli/bench/dataset.h"
#include "cli/bench/offline.h"
#include "cli/output.h"

namespace tokenmill::bench {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill bench throughput --model MODEL [OPTIONS]\n\n"
    "Gives the engine all prompts at once, and times it until the last is answered. It also takes\n"
    "the options of 'tokenmill serve' (see --help=all).\n";

Batch run_samples(ModelParts& model, std::span<const Sample> samples,
                  const OfflineOptions& offline) {
  std::vector<Job> jobs;
  for (const Sample& sample : samples) {
    jobs.push_back({model.prompter.tokenizer().encode(sample.prompt, true), sample.output_tokens});
  }
  auto progress =
      start_progress("Sequences", jobs.size() * offline.choices, !offline.disable_progress);
  return run_batch(model, jobs, offline, progress ? &*progress : nullptr);
}

Json report(std::span<const Sample> samples, const Batch& batch) {
  int64_t prompt_tokens = 0;
  for (const Sample& sample : samples) prompt_tokens += sample.prompt_tokens;
  const int64_t tokens = prompt_tokens + batch.output_tokens;
  fmt::print("Throughput: {:.2f} requests/s, {:.2f} total tokens/s, {:.2f} output tokens/s\n",
             samples.size() / batch.seconds, tokens / batch.seconds,
             batch.output_tokens / batch.seconds);
  fmt::print("Total num prompt tokens:  {}\n", prompt_tokens);
  fmt::print("Total num output tokens:  {}\n", batch.output_tokens);
  return {{"elapsed_time", batch.seconds},
          {"num_requests", samples.size()},
          {"total_num_tokens", tokens},
          {"requests_per_second", samples.size() / batch.seconds},
          {"tokens_per_second", tokens / batch.seconds}};
}

}  // namespace

int run_throughput(std::span<const std::string> arguments) {
  DatasetOptions dataset;
  OfflineOptions offline;
  const auto resolve = [&](const options::Settings& settings) {
    options::Resolved resolved = settings.resolve();
    check_dataset(dataset);
    return resolved;
  };
  const auto options =
      read_flags(arguments, {.usage = kUsage,
                             .own = {dataset_flags(dataset), offline_flags(offline)},
                             .inherited = options::table(),
                             .resolve = resolve});
  if (!options) return 0;
  const ResultFile file(offline.output_json);
  ModelParts model = load_model_parts(*options);
  const std::vector<Sample> samples =
      draw_samples(dataset, model.prompter.tokenizer(), options->engine.seed.value_or(0));
  file.write(report(samples, run_samples(model, samples, offline)));
  return 0;
}

}  // namespace tokenmill::bench
