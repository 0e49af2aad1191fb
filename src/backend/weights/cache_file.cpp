#include "backend/weights/cache_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/rounding.h"
#include "base/shared_folders.h"

namespace tokenmill {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10;
constexpr size_t kAlignment = 64;
// Whole huge pages, so that the kernel can keep the file on them.
constexpr size_t kWriteBytes = size_t{2} << 20;

struct Footer {
  uint64_t index_bytes;
  uint64_t index_checksum;
};

// A file that takes its name only once it is complete and on disk.
class PendingFile {
 public:
  explicit PendingFile(const std::filesystem::path& path)
      : path_(path), partial_(path.string() + ".XXXXXX" + std::string(kPartialSuffix)) {
    descriptor_ = mkostemps(partial_.data(), kPartialSuffix.size(), O_CLOEXEC);
    require(descriptor_ >= 0);
    flock(descriptor_, LOCK_EX);  // Tells it from one whose writer was killed.
    fchmod(descriptor_, 0644);
    share_like_folder(descriptor_, path.parent_path());
    buffer_.reserve(kWriteBytes);
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile() {
    close(descriptor_);
    unlink(partial_.c_str());
  }

  uint64_t size() const { return written_ + buffer_.size(); }

  void append(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const auto piece = bytes.first(std::min(bytes.size(), kWriteBytes - buffer_.size()));
      buffer_.insert(buffer_.end(), piece.begin(), piece.end());
      bytes = bytes.subspan(piece.size());
      if (buffer_.size() == kWriteBytes) flush();
    }
  }

  void commit() {
    flush();
    require(fsync(descriptor_) == 0 && rename(partial_.c_str(), path_.c_str()) == 0);
  }

 private:
  void require(bool success) const {
    if (!success) throw Error("cannot write {}: {}", path_.string(), errno_message());
  }

  void flush() {
    for (size_t done = 0; done < buffer_.size();) {
      const ssize_t count = write(descriptor_, buffer_.data() + done, buffer_.size() - done);
      require(count >= 0 || errno == EINTR);
      done += std::max<ssize_t>(count, 0);
    }
    written_ += buffer_.size();
    buffer_.clear();
  }

  std::filesystem::path path_;
  std::string partial_;
  int descriptor_ = -1;
  std::vector<std::byte> buffer_;
  uint64_t written_ = 0;
};

std::string index_text(const CacheIndex& index) {
  Json entries = Json::array();
  for (const CacheIndex::Entry& entry : index.entries) {
    entries.push_back({entry.name, entry.offset, entry.bytes, entry.checksum});
  }
  return dump_json({{"version", kWeightCacheVersion},
                    {"label", index.label},
                    {"source", index.source_stamp},
                    {"matrices", std::move(entries)}});
}

std::optional<CacheIndex> parse_index(std::string_view text, uint64_t data_bytes) try {
  const Json json = parse_json(text);
  if (json.at("version") != kWeightCacheVersion) return std::nullopt;
  CacheIndex index{json.at("label"), json.at("source")};
  for (const Json& row : json.at("matrices")) {
    const CacheIndex::Entry entry{row.at(0), row.at(1), row.at(2), row.at(3)};
    if (entry.offset > data_bytes || entry.bytes > data_bytes - entry.offset) return std::nullopt;
    index.entries.push_back(entry);
  }
  return index;
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace

int checksum_chunks(std::span<const std::byte> bytes) {
  return static_cast<int>(divide_up(bytes.size(), kChunkBytes));
}

uint64_t chunk_checksum(std::span<const std::byte> bytes, int chunk) {
  bytes = bytes.subspan(chunk * kChunkBytes);
  return XXH3_64bits_withSeed(bytes.data(), std::min(bytes.size(), kChunkBytes), chunk);
}

uint64_t checksum(std::span<const std::byte> bytes) {
  uint64_t sum = 0;
  for (int chunk = 0; chunk < checksum_chunks(bytes); ++chunk) sum += chunk_checksum(bytes, chunk);
  return sum;
}

std::optional<CacheIndex> read_cache_index(std::span<const std::byte> file) {
  Footer footer{};
  if (file.size() < sizeof(footer)) return std::nullopt;
  std::memcpy(&footer, file.last(sizeof(footer)).data(), sizeof(footer));
  file = file.first(file.size() - sizeof(footer));
  if (footer.index_bytes > file.size()) return std::nullopt;
  const std::span<const std::byte> text = file.last(footer.index_bytes);
  if (checksum(text) != footer.index_checksum) return std::nullopt;
  return parse_index({reinterpret_cast<const char*>(text.data()), text.size()},
                     file.size() - text.size());
}

bool write_cache_file(const std::filesystem::path& path, CacheIndex index,
                      std::span<const NamedBytes> matrices, const std::stop_token& stop) {
  PendingFile file(path);
  for (const auto& [name, bytes] : matrices) {
    if (stop.stop_requested()) return false;
    file.append(std::vector<std::byte>(round_up(file.size(), kAlignment) - file.size()));
    index.entries.push_back({name, file.size(), bytes.size(), checksum(bytes)});
    file.append(bytes);
  }
  const std::string text = index_text(index);
  const Footer footer{text.size(), checksum(std::as_bytes(std::span(text)))};
  file.append(std::as_bytes(std::span(text)));
  file.append(std::as_bytes(std::span(&footer, 1)));
  file.commit();
  return true;
}

}  // namespace tokenmill
