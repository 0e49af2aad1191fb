#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

// A model's config.pbtxt. Everything here throws Error, naming the file, the line and the key.
namespace tokenmill::triton {

struct FolderConfig {
  std::string json;                     // Completed, as the config route shows it.
  std::vector<int64_t> versions;        // Those to serve, ascending.
  std::set<std::string> unused_inputs;  // Declared there, but no vLLM model reads them.
  std::vector<std::string> notes;       // For the log.
};

// `present` are the model's version folders, ascending. A file that is missing counts as empty.
FolderConfig read_config(const std::filesystem::path& file, const std::string& model_name,
                         const std::vector<int64_t>& present);

// The same from JSON, which a request to load may bring.
FolderConfig read_config_json(const std::string& json, const std::string& model_name,
                              const std::vector<int64_t>& present);

}  // namespace tokenmill::triton
