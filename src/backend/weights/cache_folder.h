#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// The folder of the packed-weight cache. Files that are not ours are never touched.
namespace tokenmill {

struct CachedWeights {
  std::filesystem::path path;
  std::string label;  // Empty if the file is damaged, or of another version.
  uint64_t bytes = 0;
  std::filesystem::file_time_type last_used;
};

std::filesystem::path cache_path(const std::filesystem::path& folder, const std::string& label);

// Most recently used first.
std::vector<CachedWeights> list_cached_weights(const std::filesystem::path& folder);

// Removes what killed writers left, and the least recently used files, until at most `bytes`
// remain. A server that has a removed file mapped is not disturbed. Returns the bytes freed.
uint64_t shrink_cache(const std::filesystem::path& folder, uint64_t bytes);

}  // namespace tokenmill
