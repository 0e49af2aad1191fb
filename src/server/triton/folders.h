#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

// What a model repository holds on disk. Everything here throws Error.
namespace tokenmill::triton {

// The folders of each model's name: more than one is a fault. A client's name is only ever looked
// up here and never joined to a path, so it cannot lead outside.
using ModelFolders = std::map<std::string, std::vector<std::filesystem::path>>;
ModelFolders list_models(const std::vector<std::string>& repositories);

// Ascending, and at least one.
std::vector<int64_t> list_versions(const std::filesystem::path& model_folder);

// Changes whenever a file under the folder does.
size_t stamp_of(const std::filesystem::path& model_folder);

}  // namespace tokenmill::triton
