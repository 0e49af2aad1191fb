#include "base/shared_folders.h"

#include <sys/stat.h>

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

// The permissions of the group and of others, each only if it may write the folder.
mode_t rights_of_writers(const fs::path& folder) {
  struct stat status{};
  if (stat(folder.empty() ? "." : folder.c_str(), &status) != 0) return 0;
  const mode_t mode = status.st_mode;
  if ((mode & S_ISVTX) != 0) return 0;
  return mode & (((mode & S_IWGRP) != 0 ? S_IRWXG : 0) | ((mode & S_IWOTH) != 0 ? S_IRWXO : 0));
}

}  // namespace

std::error_code create_shared_folders(const fs::path& path) {
  std::error_code error;
  fs::path folder;
  for (const fs::path& part : path) {
    const fs::path parent = folder;
    folder /= part;
    if (fs::is_directory(folder, error)) continue;
    const bool is_new = fs::create_directory(folder, error);
    if (error) return error;
    if (const mode_t rights = rights_of_writers(parent); is_new && rights != 0) {
      std::error_code has_no_permissions;
      fs::permissions(folder, fs::perms{rights}, fs::perm_options::add, has_no_permissions);
    }
  }
  return {};
}

void share_like_folder(int descriptor, const fs::path& folder) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return;
  fchmod(descriptor, status.st_mode | (rights_of_writers(folder) & DEFFILEMODE));
}

}  // namespace tokenmill
