#pragma once

#include <span>

#include "backend/handles.h"
#include "plan/cache_shape.h"
#include "plan/step_plan.h"

namespace tokenmill {

// Logits are computed this many rows at a time, which bounds their memory.
inline constexpr int kLogitSliceRows = 64;

class Model {
 public:
  virtual ~Model() = default;

  // Rows of the embedding, which may be more than the tokenizer has tokens.
  virtual int vocab_size() const = 0;
  virtual const CacheShape& cache_shape() const = 0;

  // Caches the keys and values of every row, and keeps the final states of plan.logit_rows.
  virtual void forward(const StepPlan& plan, KvCache& cache) = 0;

  // The logits of the last step's logit_rows[first, first + count), as [count][vocab_size], with
  // count at most kLogitSliceRows. The caller may change them; they last until the next call.
  virtual std::span<float> logits(int first, int count) = 0;
};

}  // namespace tokenmill
