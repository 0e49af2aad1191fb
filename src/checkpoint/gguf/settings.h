#pragma once

#include <filesystem>

#include "base/json_fwd.h"

// A GGUF model's metadata, as the files of a model folder would give it. These throw Error.
namespace tokenmill::gguf {

// config.json.
Json read_config(const std::filesystem::path& path);

// Throws Error if the model's family, its settings or the type of a tensor is not supported.
void check_model(const std::filesystem::path& path);

// generation_config.json: the end tokens, and any sampling defaults.
Json read_generation_config(const std::filesystem::path& path);

}  // namespace tokenmill::gguf
