#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>

namespace tokenmill {

// The file as UTF-8, without a byte order mark. UTF-16, as Windows saves it, is converted.
std::string read_text_file(const std::filesystem::path& path);

// A whole file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return {data_, size_}; }

  // Takes the pages read so far out of resident memory. The bytes stay readable.
  void drop_resident_pages() const;
  // For a file that is read over and over. Not every file system can do it.
  void prefer_huge_pages() const;

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tokenmill
