#pragma once

#include <functional>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "backend/weights/cache_file.h"
#include "base/files.h"
#include "base/memory_region.h"
#include "base/thread_pool.h"

namespace tokenmill {

struct WeightCacheOptions {
  std::filesystem::path folder;
  uint64_t max_bytes = 0;    // Of the whole folder.
  std::string label;         // The model and its formats. Each label has one file.
  std::string source_stamp;  // Changes whenever the model's files do.
  // Saving waits, and throws Error if it fails. Otherwise it runs in the background, and warns.
  bool must_save = false;
};

// The host memory of a back end's packed matrices: the cache file where that is fresh and whole,
// and otherwise memory that is packed now.
class WeightStore {
 public:
  WeightStore(ThreadPool& pool, std::optional<WeightCacheOptions> cache);

  // `name` identifies the matrix and its layout. If needed, `pack` fills `bytes` of zeroed memory.
  const std::byte* find_or_pack(const std::string& name, size_t bytes,
                                const std::function<void(std::byte*)>& pack);

  // Call once, after the last matrix. Rewrites the cache file if anything had to be packed.
  void save();

 private:
  void open_cache();
  const std::byte* find_intact(const std::string& name, size_t bytes) const;
  std::byte* allocate(size_t bytes);
  void write_cache(const std::stop_token& stop) const;

  ThreadPool& pool_;
  std::optional<WeightCacheOptions> cache_;
  std::optional<MappedFile> file_;
  std::map<std::string, CacheIndex::Entry> cached_;
  std::vector<MemoryRegion> regions_;
  size_t region_used_ = 0;
  std::vector<NamedBytes> matrices_;
  std::jthread writer_;  // Last, so that it stops before the memory that it reads goes.
};

}  // namespace tokenmill
