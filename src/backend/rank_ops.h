#pragma once

#include "backend/handles.h"
#include "plan/shard.h"

namespace tokenmill {

// The part of a back end that moves activations between ranks. A matrix or a mixture with shares
// needs none of these: its operation leaves the whole result on every rank of the stage.
class RankOps {
 public:
  virtual ~RankOps() = default;

  // `own` has this rank's columns of `whole`.
  virtual void join(const Activations& own, const Shares& shares, Activations& whole) = 0;
  // Gives every rank of the stage the first one's values.
  virtual void copy_from_first(Activations& rows) = 0;

  // From each stage to the next, and from the last to the first.
  virtual void pass_on(const Activations& rows) = 0;
  virtual void take_over(int count, Activations& rows) = 0;
};

}  // namespace tokenmill
