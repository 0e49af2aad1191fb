#pragma once

#include <cstddef>
#include <functional>
#include <stop_token>
#include <vector>

#include "cli/batch/batch_file.h"
#include "server/http/router.h"

namespace tokenmill::batch {

struct RunSettings {
  size_t most_running = 1;
  std::stop_token stop;
  // Each runs on the caller's thread. Results come in the order of the jobs.
  std::function<void(const Job&, const http::Response&)> on_result;
  std::function<void(size_t finished)> on_progress;
};

// Sends the jobs through `router`, and gives each exactly one result. After a stop, the jobs that
// had finished keep theirs, and the others get a 503 at once.
void run_jobs(const std::vector<Job>& jobs, const http::Router& router,
              const RunSettings& settings);

}  // namespace tokenmill::batch
