#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace tokenmill {

// Reads a model.safetensors.index.json: each tensor's name, and its file's. Throws Error.
std::map<std::string, std::string> read_shard_index(const std::filesystem::path& path);

// Whether `name`, put after a folder, names something inside it. Judged by name alone, because the
// Hub's cache is made of links that lead out of the folder.
bool stays_inside(std::string_view name);

}  // namespace tokenmill
