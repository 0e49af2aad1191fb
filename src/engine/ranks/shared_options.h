#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/options/options.h"
#include "models/registry.h"
#include "parallel/handshake.h"
#include "parallel/layout.h"

// The options that pass from one process to another.
namespace tokenmill {

// For a rank on this host, which inherits the environment.
std::vector<std::string> flags_for_child(const Options& options, const ModelConfig& model);

// For a host that Ray starts, which fetches the model itself and has its own folders.
std::vector<std::string> flags_for_host(const Options& options);
std::map<std::string, std::string> environment_for_host(const Options& options);

// The model's weights must have been fetched.
parallel::Terms terms_of(const Options& options, const parallel::Layout& layout,
                         const ModelConfig& model);

}  // namespace tokenmill
