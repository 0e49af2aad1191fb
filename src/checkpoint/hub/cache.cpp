#include "checkpoint/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "base/shared_folders.h"
#include "checkpoint/hub/hub_client.h"

namespace tokenmill::hub {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string_view repository) {
  std::string name = fmt::format("models--{}", repository);
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return name;
}

void make_folder(const fs::path& path) {
  if (const std::error_code error = create_shared_folders(path))
    throw_write_failure(path, error.value());
}

fs::path temporary_beside(const fs::path& path) {
  return fmt::format("{}.{:08x}.tmp", path.string(), std::random_device()());
}

// Readers see the old text or the new, never a part.
void try_to_replace(const fs::path& path, std::string_view text) {
  const fs::path temporary = temporary_beside(path);
  std::error_code ignored = create_shared_folders(path.parent_path());
  if (std::ofstream(temporary) << text << std::flush) fs::rename(temporary, path, ignored);
  fs::remove(temporary, ignored);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool was_unlinked(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && status.st_nlink == 0;
}

}  // namespace

BlobLock::BlobLock(const fs::path& path) {
  // Some clients delete the file as they let go, and a lock on a deleted file excludes nobody.
  do {
    if (descriptor_ >= 0) close(descriptor_);
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    if (descriptor_ < 0) throw_write_failure(path, errno);
    fchmod(descriptor_, 0664);  // Whatever the umask, so that a group can share the cache.
    share_like_folder(descriptor_, path.parent_path());

    // On a file system without locks, the checksum is what catches a clash.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log::info("Waiting for another download, which holds {}", path.string());
      while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
      }
    }
  } while (was_unlinked(descriptor_));
}

BlobLock::~BlobLock() { close(descriptor_); }

Cache::Cache(const fs::path& root, std::string_view repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

fs::path Cache::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

fs::path Cache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

bool Cache::has(const std::string& commit, const std::string& name) const {
  return is_file(snapshot(commit) / name);
}

bool Cache::is_known_absent(const std::string& commit, const std::string& name) const {
  return is_file(folder_ / ".no_exist" / commit / name);
}

std::optional<std::string> Cache::commit_of(const std::string& revision) const {
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void Cache::note_absent(const std::string& commit, const std::string& name) const {
  try_to_replace(folder_ / ".no_exist" / commit / name, "");
}

void Cache::note_commit(const std::string& revision, const std::string& commit) const {
  if (revision == commit || commit_of(revision) == commit) return;
  try_to_replace(folder_ / "refs" / revision, commit);
}

BlobLock Cache::lock(const std::string& etag) const {
  make_folder(folder_ / "blobs");
  make_folder(locks_);
  return BlobLock(locks_ / (etag + ".lock"));
}

void Cache::link(const std::string& commit, const std::string& name,
                 const std::string& etag) const {
  const fs::path path = snapshot(commit) / name;
  const fs::path temporary = temporary_beside(path);
  make_folder(path.parent_path());
  std::error_code error;
  fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), temporary, error);
  // On a file system without links, the snapshot holds the file itself.
  fs::rename(error ? blob(etag) : temporary, path, error);
  if (error) throw_write_failure(path, error.value());
}

void throw_write_failure(const fs::path& path, int error) {
  const bool is_full = error == ENOSPC || error == EDQUOT;
  throw Error("cannot write {}: {}. {} another folder with HF_HOME or --download-dir",
              path.string(), std::generic_category().message(error),
              is_full ? "Free some disk space, or choose" : "Choose");
}

}  // namespace tokenmill::hub
