#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "backend/handles.h"
#include "plan/cache_shape.h"
#include "plan/step_plan.h"

namespace tokenmill {

// Logits and states are computed this many rows at a time, which bounds their memory.
inline constexpr int kLogitSliceRows = 64;

class Model {
 public:
  virtual ~Model() = default;

  // Rows of the embedding, which may be more than the tokenizer has tokens.
  virtual int vocab_size() const = 0;
  virtual const CacheShape& cache_shape() const = 0;

  // Caches the keys and values of every row, and keeps the final states of plan.logit_rows.
  // Adapters and images come with the plan.
  virtual void forward(const StepPlan& plan, KvCache& cache) = 0;

  // In a pipeline, the final states come back to the first stage. This waits for those of `plan`,
  // the oldest that forward() has passed on, and makes it the last step.
  virtual void take_back(const StepPlan& /*plan*/) {}

  // The logits of the last step's logit_rows[first, first + count), as [count][vocab_size], with
  // count at most kLogitSliceRows. The caller may change them; they last until the next call.
  // All ranks of the first stage must ask for them, and rank 0 gets them.
  virtual std::span<float> logits(int first, int count) = 0;

  // Likewise those rows' final states, after the last norm, as [count][state_width].
  virtual std::span<float> states(int first, int count);
  virtual int state_width() const { return 0; }

  // Makes the PEFT adapter in `folder` available to plans as `id`. Call these between steps.
  // Throws Error, and changes nothing, if the adapter does not fit the model.
  virtual void load_adapter(int32_t id, const std::filesystem::path& folder, int max_rank);
  virtual void unload_adapter(int32_t /*id*/) {}
};

}  // namespace tokenmill
