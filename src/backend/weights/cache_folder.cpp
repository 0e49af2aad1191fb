#include "backend/weights/cache_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "backend/weights/cache_file.h"
#include "base/error.h"
#include "base/files.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

// Other processes may remove files meanwhile; those are left out.
std::vector<CachedWeights> files_ending_in(const fs::path& folder, std::string_view suffix) {
  std::vector<CachedWeights> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() != suffix) continue;
    const uint64_t bytes = entry.file_size(error);
    if (!error) files.push_back({entry.path(), "", bytes, entry.last_write_time(error)});
  }
  std::ranges::sort(files, std::greater(), &CachedWeights::last_used);
  return files;
}

bool is_being_written(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return true;
  const bool locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0;
  close(descriptor);
  return locked;
}

std::string label_of(const fs::path& path) try {
  const MappedFile file(path);
  return read_cache_index(file.bytes()).value_or(CacheIndex{}).label;
} catch (const Error&) {
  return "";
}

uint64_t remove_file(const CachedWeights& file) {
  std::error_code error;
  const bool removed = fs::remove(file.path, error);
  if (error) throw Error("cannot remove {}: {}", file.path.string(), error.message());
  return removed ? file.bytes : 0;
}

}  // namespace

fs::path cache_path(const fs::path& folder, const std::string& label) {
  return folder / fmt::format("{:016x}{}", checksum(std::as_bytes(std::span(label))), kCacheSuffix);
}

std::vector<CachedWeights> list_cached_weights(const fs::path& folder) {
  std::vector<CachedWeights> files = files_ending_in(folder, kCacheSuffix);
  for (CachedWeights& file : files) file.label = label_of(file.path);
  return files;
}

uint64_t shrink_cache(const fs::path& folder, uint64_t bytes) {
  uint64_t freed = 0;
  for (const CachedWeights& file : files_ending_in(folder, kPartialSuffix)) {
    if (!is_being_written(file.path)) freed += remove_file(file);
  }
  uint64_t total = 0;
  for (const CachedWeights& file : files_ending_in(folder, kCacheSuffix)) {
    total += file.bytes;
    if (total > bytes || file.bytes == 0) freed += remove_file(file);
  }
  return freed;
}

}  // namespace tokenmill
