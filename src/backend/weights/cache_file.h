#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

// A file of the packed-weight cache: the matrices end to end, an index in JSON, then the index's
// length and checksum.
namespace tokenmill {

// Raise it whenever this format or a back end's packing changes. Other versions are rebuilt.
inline constexpr int kWeightCacheVersion = 4;

inline constexpr std::string_view kCacheSuffix = ".weights";
inline constexpr std::string_view kPartialSuffix = ".weights-partial";

struct CacheIndex {
  struct Entry {
    std::string name;
    uint64_t offset = 0;
    uint64_t bytes = 0;
    uint64_t checksum = 0;
  };

  std::string label;
  std::string source_stamp;
  std::vector<Entry> entries;
};

struct NamedBytes {
  std::string name;
  std::span<const std::byte> bytes;
};

// A checksum is the sum of those of its chunks, so that threads can share the work.
int checksum_chunks(std::span<const std::byte> bytes);
uint64_t chunk_checksum(std::span<const std::byte> bytes, int chunk);
uint64_t checksum(std::span<const std::byte> bytes);

// Nothing if the file is cut off, damaged or of another version. Entries lie within the file.
std::optional<CacheIndex> read_cache_index(std::span<const std::byte> file);

// The file appears whole or not at all, also after a crash. Returns false if stopped; throws Error.
bool write_cache_file(const std::filesystem::path& path, CacheIndex index,
                      std::span<const NamedBytes> matrices, const std::stop_token& stop);

}  // namespace tokenmill
