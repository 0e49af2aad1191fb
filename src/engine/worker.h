#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "plan/step_plan.h"

namespace tokenmill {

// Where plans run. This is all that the engine knows of a model, a device or a KV cache.
class Worker {
 public:
  // Takes the logits of consecutive logit rows, from `first` on, as [rows][vocabulary]; or
  // from a pooling model, their states. It may change them.
  using LogitsReader = std::function<void(int first, std::span<float> logits)>;

  virtual ~Worker() = default;

  // `plan` must last until its collect returns. A pipeline takes as many plans as it has stages.
  virtual void submit(const StepPlan& plan) = 0;
  // Waits for the oldest submitted plan and hands over its logits, a slice at a time and in order.
  virtual void collect(const LogitsReader& read) = 0;

  // Frees the memory of pages that nothing uses.
  virtual void release(std::span<const PageId> pages) = 0;

  // Throws Error, and changes nothing, if the adapter does not fit the model.
  virtual void load_adapter(AdapterId id, const std::filesystem::path& folder, int max_rank) = 0;
  virtual void unload_adapter(AdapterId id) = 0;

  // These two are for a worker with other processes, and any thread may call them.
  // `listener` hears, on any thread, of a failure that no call was there to throw.
  using FailureListener = std::function<void(const std::string& reason)>;
  virtual void on_failure(const FailureListener& /*listener*/) {}
  // Tells the others that their work is over. The destructor does so too.
  virtual void dismiss() {}
};

}  // namespace tokenmill
