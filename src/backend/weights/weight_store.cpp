#include "backend/weights/weight_store.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "backend/weights/cache_folder.h"
#include "base/error.h"
#include "base/log.h"
#include "base/rounding.h"
#include "base/shared_folders.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

// Matrices lie end to end in large regions, so that even small ones are on huge pages.
constexpr size_t kRegionBytes = size_t{256} << 20;
constexpr size_t kAlignment = 64;
constexpr int kLowestPriority = 19;

}  // namespace

WeightStore::WeightStore(ThreadPool& pool, std::optional<WeightCacheOptions> cache)
    : pool_(pool), cache_(std::move(cache)) {
  if (!cache_) return;
  try {
    open_cache();
  } catch (const Error& error) {
    log::debug("No packed weights to reuse: {}", error.what());
  }
}

void WeightStore::open_cache() {
  const fs::path path = cache_path(cache_->folder, cache_->label);
  file_.emplace(path);
  const std::optional<CacheIndex> index = read_cache_index(file_->bytes());
  if (!index || index->source_stamp != cache_->source_stamp) {
    log::info("The packed weights in {} are stale or damaged: packing again", path.string());
    file_.reset();
    return;
  }
  file_->prefer_huge_pages();
  for (const CacheIndex::Entry& entry : index->entries) cached_.emplace(entry.name, entry);
  // Marks it as used. Only its owner may name a time, but any writer may ask for the present.
  std::error_code not_ours;
  fs::last_write_time(path, fs::file_time_type::clock::now(), not_ours);
  if (not_ours) utimes(path.c_str(), nullptr);
}

const std::byte* WeightStore::find_or_pack(const std::string& name, size_t bytes,
                                           const std::function<void(std::byte*)>& pack) {
  const std::byte* data = find_intact(name, bytes);
  if (data == nullptr) {
    std::byte* fresh = allocate(bytes);
    pack(fresh);
    data = fresh;
  }
  matrices_.push_back({name, {data, bytes}});
  return data;
}

// Reading every byte also maps the pages, which the first token would otherwise wait for.
const std::byte* WeightStore::find_intact(const std::string& name, size_t bytes) const {
  const auto found = cached_.find(name);
  if (found == cached_.end() || found->second.bytes != bytes) return nullptr;
  const std::span<const std::byte> stored = file_->bytes().subspan(found->second.offset, bytes);
  std::atomic<uint64_t> sum = 0;
  pool_.parallel_for(checksum_chunks(stored),
                     [&](int chunk, int) { sum += chunk_checksum(stored, chunk); });
  if (sum == found->second.checksum) return stored.data();
  log::warning("The packed copy of {} is damaged: packing it again", name);
  return nullptr;
}

std::byte* WeightStore::allocate(size_t bytes) {
  if (regions_.empty() || region_used_ + bytes > regions_.back().size()) {
    regions_.emplace_back(std::max(bytes, kRegionBytes));
    region_used_ = 0;
  }
  return regions_.back().data() +
         std::exchange(region_used_, round_up(region_used_ + bytes, kAlignment));
}

void WeightStore::save() {
  if (!cache_) return;
  if (regions_.empty()) {
    log::info("Mapped packed weights from {}", cache_path(cache_->folder, cache_->label).string());
  } else if (cache_->must_save) {
    write_cache({});
  } else {
    writer_ = std::jthread([this](const std::stop_token& stop) {
      setpriority(PRIO_PROCESS, gettid(), kLowestPriority);
      try {
        write_cache(stop);
      } catch (const std::exception& error) {
        log::warning("The packed weights stay in memory only: {}", error.what());
      }
    });
  }
}

void WeightStore::write_cache(const std::stop_token& stop) const {
  const fs::path& folder = cache_->folder;
  uint64_t bytes = 0;
  for (const NamedBytes& matrix : matrices_) bytes += matrix.bytes.size();
  if (bytes > cache_->max_bytes) {
    throw Error("their {} MiB are more than the --weight-cache-bytes limit of {} MiB",
                divide_up(bytes, 1 << 20), cache_->max_bytes >> 20);
  }
  std::error_code error = create_shared_folders(folder);
  if (error) throw Error("cannot create {}: {}", folder.string(), error.message());
  const fs::path path = cache_path(folder, cache_->label);
  fs::remove(path, error);
  shrink_cache(folder, cache_->max_bytes - bytes);
  // A cache is not worth filling a disk that others need.
  if (const uint64_t free = fs::space(folder, error).available; free / 2 < bytes) {
    throw Error("their {} MiB would take more than half of the {} MiB free in {}",
                divide_up(bytes, 1 << 20), free >> 20, folder.string());
  }
  if (write_cache_file(path, {cache_->label, cache_->source_stamp}, matrices_, stop)) {
    log::info("Saved packed weights to {}, for faster starts", path.string());
  }
}

}  // namespace tokenmill
