#include "checkpoint/hub/download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/progress.h"
#include "base/shared_folders.h"
#include "checkpoint/hub/cache.h"

namespace tokenmill::hub {
namespace {

namespace fs = std::filesystem;

class PartialFile {
 public:
  explicit PartialFile(fs::path path)
      : path_(std::move(path)),
        descriptor_(open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail();
    share_like_folder(descriptor_, path_.parent_path());  // Another user may resume it.
    size_ = lseek(descriptor_, 0, SEEK_END);
  }
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile() { close(descriptor_); }

  uint64_t size() const { return size_; }

  void cut_to(uint64_t size) {
    if (size != size_ && ftruncate(descriptor_, size) != 0) fail();
    size_ = size;
  }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail();
      bytes.remove_prefix(count);
      size_ += count;
    }
  }

  // In hexadecimal: the hash of `prefix` followed by the contents.
  std::string digest(const EVP_MD* algorithm, std::string_view prefix) const {
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
    check(state && EVP_DigestInit(state.get(), algorithm) == 1, "a hash that OpenSSL has");
    EVP_DigestUpdate(state.get(), prefix.data(), prefix.size());
    std::vector<char> chunk(1 << 20);
    for (uint64_t position = 0; position < size_;) {
      const ssize_t count = pread(descriptor_, chunk.data(), chunk.size(), position);
      if (count <= 0) throw Error("cannot read {} back: {}", path_.string(), errno_message());
      EVP_DigestUpdate(state.get(), chunk.data(), count);
      position += count;
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
    unsigned hash_size = 0;
    EVP_DigestFinal(state.get(), hash.data(), &hash_size);
    std::string text;
    for (unsigned i = 0; i < hash_size; ++i) text += fmt::format("{:02x}", hash[i]);
    return text;
  }

  // Syncs first, or a power cut could leave a short file under the final name.
  void move_to(const fs::path& path) const {
    if (fdatasync(descriptor_) != 0 && errno != EINVAL) fail();
    if (std::rename(path_.c_str(), path.c_str()) != 0) fail();
  }

 private:
  [[noreturn]] void fail() const { throw_write_failure(path_, errno); }

  fs::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

// The Hub tags a large file with its SHA-256, and a small one with its Git object name.
// A mirror's own kind of tag leaves only the size to go by.
bool matches_checksum(const PartialFile& partial, const std::string& etag) {
  if (is_hex(etag, 64)) return partial.digest(EVP_sha256(), "") == etag;
  if (!is_hex(etag, 40)) return true;
  return partial.digest(EVP_sha1(), fmt::format("blob {}", partial.size()) + '\0') == etag;
}

void require_room(const RemoteFile& file, uint64_t present, const fs::path& folder) {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  const uint64_t needed = file.size.value_or(present) - present;
  if (unknown || space.capacity == 0 || space.available >= needed) return;
  throw Error(
      "not enough disk space for {}: it needs {}, and {} has {} free. Free some, or choose another "
      "folder with HF_HOME or --download-dir",
      file.name, format_size(needed), folder.string(), format_size(space.available));
}

// Small files pass in silence.
std::optional<Progress> start_progress(const RemoteFile& file, uint64_t done, bool as_bar) {
  const uint64_t total = file.size.value_or(0);
  if (total < 1'000'000) return std::nullopt;
  if (as_bar) return std::make_optional<Progress>(file.name, total, done, format_size, true);
  if (done > 0) {
    log::info("Resuming {} at {} of {}", file.name, format_size(done), format_size(total));
  } else {
    log::info("Downloading {} ({})", file.name, format_size(total));
  }
  return std::make_optional<Progress>("Downloading " + file.name, total, done, format_size, false);
}

void receive_once(HubClient& client, const RemoteFile& file, PartialFile& partial,
                  bool progress_bar) {
  std::optional<Progress> progress = start_progress(file, partial.size(), progress_bar);
  client.read(file, partial.size(), [&](uint64_t position, std::string_view bytes) {
    if (position > partial.size() || (file.size && position + bytes.size() > *file.size)) {
      partial.cut_to(0);
      throw PassingError("the server sent other bytes than were asked for");
    }
    partial.cut_to(position);
    partial.append(bytes);
    if (progress) progress->update(partial.size());
  });
  if (partial.size() < file.size) throw PassingError("the transfer ended early");
}

void receive(HubClient& client, const RemoteFile& file, PartialFile& partial, bool progress_bar) {
  uint64_t furthest = partial.size();
  for (Retries retries; partial.size() != file.size;) {
    try {
      receive_once(client, file, partial, progress_bar);
      return;
    } catch (const PassingError& error) {
      if (partial.size() > furthest) {
        furthest = partial.size();
        retries.reset();
      }
      retries.wait_or_give_up(error, "download " + file.name);
    }
  }
}

}  // namespace

void download(HubClient& client, const RemoteFile& file, const fs::path& blob, bool progress_bar) {
  PartialFile partial(blob.string() + ".incomplete");
  if (partial.size() > file.size.value_or(0)) partial.cut_to(0);
  require_room(file, partial.size(), blob.parent_path());

  for (const bool is_last_try : {false, true}) {
    receive(client, file, partial, progress_bar);
    if (matches_checksum(partial, file.etag)) break;
    partial.cut_to(0);
    if (is_last_try) throw Error("{} arrived damaged twice: its checksum is wrong", file.name);
    log::warning("{} has the wrong checksum. Downloading it again", file.name);
  }
  partial.move_to(blob);
}

}  // namespace tokenmill::hub
