#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "engine/engine_loop.h"
#include "frontend/admission.h"
#include "frontend/metrics.h"
#include "frontend/pooler.h"
#include "frontend/worker_pool.h"

namespace tokenmill {

// A pooling request from its submission to its answer, which a worker makes once the engine has
// done every prompt.
class RunningPooling : public std::enable_shared_from_this<RunningPooling> {
 public:
  // These last as long as the ticket is held.
  struct Context {
    EngineLoop& engine;
    const Pooler& pooler;
    Metrics& metrics;
    WorkerPool& workers;
  };

  RunningPooling(Context context, Admission::Ticket ticket, PoolingRequest request,
                 std::unique_ptr<PoolingSink> sink);

  // Submits a request for each prompt, or none and throws what the engine threw.
  void start(std::vector<Request> planned);

  void abort();

 private:
  void count_down();
  void answer();
  PoolingResult collect();

  Context context_;
  Admission::Ticket ticket_;
  PoolingRequest request_;
  std::unique_ptr<PoolingSink> sink_;
  std::vector<RequestId> ids_;
  std::vector<RequestUpdate> updates_;  // by prompt
  std::atomic<size_t> awaited_;         // the prompts, and the end of start()
};

}  // namespace tokenmill
