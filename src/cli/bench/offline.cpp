#include "cli/bench/offline.h"

#include "base/error.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"
#include "text/detokenizer.h"

namespace tokenmill::bench {

options::Group offline_flags(OfflineOptions& offline) {
  using namespace options::rows;
  using options::variable;
  // clang-format off
  return {"Benchmark", {
      works("--n", integer(1, 4096), variable(offline.choices), "Sequences for each prompt."),
      works("--disable-detokenize", boolean(), variable(offline.disable_detokenize),
            "Leave the turning of tokens into text out of the time."),
      works("--disable-tqdm", boolean(), variable(offline.disable_progress), "Show no progress."),
      works("--output-json", text(), variable(offline.output_json), "A file for the results."),
      refused("--backend", text(), "another engine", {"vllm", "tokenmill"}),
      refused("--use-beam-search", boolean(), "beam search"),
      refused("--profile", boolean(), "PyTorch's profiler"),
  }};
  // clang-format on
}

Batch run_batch(ModelParts& model, std::span<const Job> jobs, const OfflineOptions& offline,
                Progress* progress) {
  Engine& engine = *model.compute.engine;
  model.compute.pool->bind_caller();
  const auto start = EngineClock::now();

  std::vector<Detokenizer> detokenizers;  // By request id.
  for (const Job& job : jobs) {
    for (int choice = 0; choice < offline.choices; ++choice) {
      engine.add(detokenizers.size(),
                 {.prompt = job.prompt,
                  .sampling = {.max_tokens = job.output_tokens, .ignore_eos = true},
                  .choice_index = choice});
      detokenizers.emplace_back(model.prompter.tokenizer(), job.prompt, true);
    }
  }

  Batch batch;
  for (size_t finished = 0; engine.has_unfinished_requests();) {
    for (const RequestUpdate& update : engine.step()) {
      if (update.finish_reason == FinishReason::error) throw Error("{}", update.error);
      if (update.finish_reason) ++finished;
      batch.output_tokens += std::ssize(update.tokens);
      if (offline.disable_detokenize) continue;
      for (const TokenId token : update.tokens) detokenizers[update.id].push(token);
    }
    if (progress != nullptr) progress->update(finished);
  }
  batch.seconds = Seconds(EngineClock::now() - start).count();
  return batch;
}

}  // namespace tokenmill::bench
