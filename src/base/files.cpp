#include "base/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/error.h"

namespace tokenmill {
namespace {

class OpenFile {
 public:
  explicit OpenFile(const std::filesystem::path& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) throw Error("cannot open {}: {}", path.string(), errno_message());
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

std::string utf16_to_utf8(std::string text, const std::filesystem::path& path) {
  std::string result(text.size() * 2, '\0');
  char* from = text.data();
  char* to = result.data();
  size_t unread = text.size();
  size_t room = result.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
  }
  if (unread > 0) throw Error("cannot read {} as UTF-16: save it as UTF-8", path.string());
  result.resize(result.size() - room);
  return result;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  const OpenFile file(path);
  std::string text;
  std::array<char, 65536> chunk;
  while (const ssize_t count = read(file.descriptor(), chunk.data(), chunk.size())) {
    if (count > 0) {
      text.append(chunk.data(), count);
    } else if (errno != EINTR) {
      throw Error("cannot read {}: {}", path.string(), errno_message());
    }
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return utf16_to_utf8(std::move(text), path);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const OpenFile file(path);
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) {
    throw Error("{} is not a regular file", path.string());
  }
  if (status.st_size == 0) return;
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) throw Error("cannot map {}: {}", path.string(), errno_message());
  data_ = static_cast<std::byte*>(address);
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::drop_resident_pages() const {
  if (data_ != nullptr) madvise(data_, size_, MADV_DONTNEED);
}

void MappedFile::prefer_huge_pages() const {
  if (data_ != nullptr) madvise(data_, size_, MADV_HUGEPAGE);
}

}  // namespace tokenmill
