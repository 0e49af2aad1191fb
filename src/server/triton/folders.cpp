#include "server/triton/folders.h"

#include <algorithm>
#include <functional>
#include <system_error>

#include "base/error.h"
#include "base/strings.h"

namespace tokenmill::triton {
namespace {

namespace fs = std::filesystem;

// But for those that tools and file systems leave behind.
std::vector<fs::path> subfolders(const fs::path& parent) {
  std::error_code error;
  const fs::directory_iterator entries(parent, error);
  if (error) throw Error("cannot read the folder {}: {}", parent.string(), error.message());
  std::vector<fs::path> found;
  for (const fs::directory_entry& entry : entries) {
    const std::string name = entry.path().filename();
    const bool is_litter = name.starts_with('.') || name.starts_with("__") || name == "lost+found";
    if (!is_litter && entry.is_directory(error)) found.push_back(entry.path());
  }
  return found;
}

}  // namespace

ModelFolders list_models(const std::vector<std::string>& repositories) {
  ModelFolders models;
  for (const std::string& repository : repositories) {
    if (repository.find("://") != std::string::npos) {
      throw Error("--model-repository {} is not a local folder: copy or mount it", repository);
    }
    for (const fs::path& folder : subfolders(repository)) {
      models[folder.filename()].push_back(folder);
      std::error_code unreadable;
      if (fs::exists(folder / "model.json", unreadable) &&
          parse_number<int>(folder.filename().string())) {
        throw Error("--model-repository {} is one model's folder: name the folder that holds it",
                    repository);
      }
    }
  }
  return models;
}

std::vector<int64_t> list_versions(const fs::path& model_folder) {
  std::vector<int64_t> versions;
  for (const fs::path& folder : subfolders(model_folder)) {
    const std::string name = folder.filename();
    const auto number = parse_number<int64_t>(name);
    if (number >= 0 && std::to_string(*number) == name) versions.push_back(*number);
  }
  if (versions.empty()) {
    throw Error("{} has no version folder: its model.json belongs in {}", model_folder.string(),
                (model_folder / "1").string());
  }
  std::ranges::sort(versions);
  return versions;
}

size_t stamp_of(const fs::path& model_folder) {
  constexpr int kMostDepth = 4;  // Links may form a loop.
  size_t stamp = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(
           model_folder, fs::directory_options::follow_directory_symlink, error);
       entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (entry.depth() >= kMostDepth) entry.disable_recursion_pending();
    std::error_code gone;
    const auto time = entry->last_write_time(gone).time_since_epoch().count();
    const bool is_file = entry->is_regular_file(gone);
    stamp += std::hash<std::string>()(fmt::format("{} {} {}", entry->path().string(),
                                                  is_file ? time : 0, entry->file_size(gone)));
  }
  return stamp;
}

}  // namespace tokenmill::triton
