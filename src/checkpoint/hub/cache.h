#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tokenmill::hub {

// Holds the lock that Hugging Face's client takes on a blob, waiting for it if need be.
class BlobLock {
 public:
  explicit BlobLock(const std::filesystem::path& path);
  BlobLock(const BlobLock&) = delete;
  BlobLock& operator=(const BlobLock&) = delete;
  ~BlobLock();

 private:
  int descriptor_ = -1;
};

// One repository in the Hugging Face cache:
//   models--OWNER--NAME/refs/REVISION          the commit that a branch or tag last named
//                       blobs/ETAG             contents
//                       snapshots/COMMIT/FILE  a link to a blob
//                       .no_exist/COMMIT/FILE  says that the commit has no such file
//   .locks/models--OWNER--NAME/ETAG.lock
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view repository);

  std::filesystem::path snapshot(const std::string& commit) const;
  std::filesystem::path blob(const std::string& etag) const;
  bool has(const std::string& commit, const std::string& name) const;
  bool is_known_absent(const std::string& commit, const std::string& name) const;
  std::optional<std::string> commit_of(const std::string& revision) const;

  // These two only save later requests, so a read-only cache does not make them fail.
  void note_absent(const std::string& commit, const std::string& name) const;
  void note_commit(const std::string& revision, const std::string& commit) const;

  // Also makes the folder that the blob goes in.
  BlobLock lock(const std::string& etag) const;

  // The caller holds the blob's lock.
  void link(const std::string& commit, const std::string& name, const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Throws Error with advice that fits `error`, an errno value.
[[noreturn]] void throw_write_failure(const std::filesystem::path& path, int error);

}  // namespace tokenmill::hub
