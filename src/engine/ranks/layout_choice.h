#pragma once

#include <string>
#include <vector>

#include "engine/options/options.h"
#include "models/registry.h"
#include "parallel/layout.h"
#include "parallel/seat.h"
#include "parallel/sockets.h"

// What the options make of ranks, hosts and CPUs. Everything here throws Error.
namespace tokenmill {

// Under Ray this has one host, until the cluster has been asked.
parallel::Layout choose_layout(const ParallelOptions& options);
bool uses_ray(const ParallelOptions& options);
parallel::Endpoint master_of(const ParallelOptions& options);

// The address that GLOO_SOCKET_IFNAME or VLLM_HOST_IP chooses. Empty if neither is set.
std::string chosen_address(const ParallelOptions& options);

// For the ranks of this host, which share `memory` bytes.
std::vector<parallel::Seat> choose_seats(const Options& options, const parallel::Layout& layout,
                                         const ModelConfig& model, size_t memory);

}  // namespace tokenmill
