#pragma once

#include <memory>

#include "engine/options/options.h"
#include "models/registry.h"
#include "parallel/group.h"

namespace tokenmill {

// Meets the other hosts, and starts this one's ranks, which share `memory` bytes. This process is
// the first of them. The model's weights must have been fetched. Throws Error.
std::unique_ptr<parallel::Group> form_group(const Options& options, const ModelConfig& model,
                                            size_t memory, parallel::EndListener on_end = {});

}  // namespace tokenmill
