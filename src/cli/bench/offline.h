#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "engine/options/table.h"
#include "frontend/loading.h"

// What the benchmarks that run the engine in this process share.
namespace tokenmill::bench {

struct OfflineOptions {
  int choices = 1;
  bool use_beam_search = false;
  bool disable_detokenize = false;
  bool disable_progress = false;
  std::string output_json;
};

// The rows that fill `offline`.
options::Group offline_flags(OfflineOptions& offline);

struct Job {
  std::vector<TokenId> prompt;
  int output_tokens = 0;
};

struct Batch {
  double seconds = 0;
  int64_t output_tokens = 0;
};

// Submits all jobs at once, and samples each to its full length. `progress` counts sequences.
// Throws Error if the engine refuses a job.
Batch run_batch(ModelParts& model, std::span<const Job> jobs, const OfflineOptions& offline,
                Progress* progress = nullptr);

}  // namespace tokenmill::bench
