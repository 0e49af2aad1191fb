#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "checkpoint/stored_tensor.h"

namespace tokenmill::gguf {

using MapFile = std::function<std::span<const std::byte>(const std::filesystem::path&)>;

// A model's tensors, with the names, row order and norms that Transformers gives them. They point
// into what `map_file` returns for each part. Throws Error.
TensorMap read_weights(const std::filesystem::path& path, const MapFile& map_file);

}  // namespace tokenmill::gguf
