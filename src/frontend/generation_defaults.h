#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "engine/options/options.h"
#include "sampling/sampling_params.h"

namespace tokenmill {

// What a model's generation_config.json means for requests.
struct GenerationDefaults {
  SamplingParams sampling;             // for the fields that a request leaves out
  std::optional<int> max_new_tokens;   // caps every request
  std::vector<TokenId> eos_token_ids;  // these end a reply, as the tokenizer's own does
};

// Applies --generation-config and --override-generation-config. Throws Error.
GenerationDefaults read_generation_defaults(const FrontendOptions& options,
                                            const std::filesystem::path& model_folder);

}  // namespace tokenmill
