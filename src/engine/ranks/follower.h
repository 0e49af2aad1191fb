#pragma once

#include "engine/options/options.h"
#include "models/registry.h"
#include "parallel/group.h"

namespace tokenmill {

// The life of a rank other than 0: it loads its shard, and does what rank 0 tells it. Returns when
// the group is dismissed, and throws Error, with the reason, if any rank fails.
void follow(parallel::Group& group, const EngineOptions& options, const ModelConfig& model);

}  // namespace tokenmill
