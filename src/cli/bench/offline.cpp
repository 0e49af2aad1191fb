#include "cli/bench/offline.h"

#include <utility>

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
      works("--use-beam-search", boolean(), variable(offline.use_beam_search),
            "Make them the beams of one search."),
      works("--disable-detokenize", boolean(), variable(offline.disable_detokenize),
            "Leave the turning of tokens into text out of the time."),
      works("--disable-tqdm", boolean(), variable(offline.disable_progress), "Show no progress."),
      works("--output-json", text(), variable(offline.output_json), "A file for the results."),
      refused("--backend", text(), "another engine", {"vllm", "tokenmill"}),
      refused("--profile", boolean(), "PyTorch's profiler"),
  }};
  // clang-format on
}

Batch run_batch(ModelParts& model, std::span<const Job> jobs, const OfflineOptions& offline,
                Progress* progress) {
  Engine& engine = *model.compute.engine;
  model.compute.pool->bind_caller();
  const auto start = EngineClock::now();

  std::vector<Detokenizer> detokenizers;  // By request id, then choice.
  for (RequestId id = 0; id < jobs.size(); ++id) {
    Request request{.prompt = jobs[id].prompt,
                    .sampling = {.max_tokens = jobs[id].output_tokens, .ignore_eos = true},
                    .choices = offline.choices};
    if (offline.use_beam_search) request.beam_search = {.width = offline.choices};
    engine.add(id, std::move(request));
    for (int choice = 0; choice < offline.choices; ++choice) {
      detokenizers.emplace_back(model.prompter.tokenizer(), jobs[id].prompt, true);
    }
  }

  Batch batch;
  for (size_t finished = 0; engine.has_unfinished_requests();) {
    for (const RequestUpdate& update : engine.step()) {
      if (update.finish_reason == FinishReason::error) throw Error("{}", update.error);
      if (update.finish_reason) ++finished;
      batch.output_tokens += std::ssize(update.tokens);
      if (offline.disable_detokenize) continue;
      Detokenizer& detokenizer = detokenizers[update.id * offline.choices + update.choice];
      for (const TokenId token : update.tokens) detokenizer.push(token);
    }
    if (progress != nullptr) progress->update(finished);
  }
  batch.seconds = Seconds(EngineClock::now() - start).count();
  return batch;
}

}  // namespace tokenmill::bench
