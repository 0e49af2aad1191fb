#include "checkpoint/weight_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "checkpoint/shard_index.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_with_extension(const fs::path& folder, std::string_view extension) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) throw Error("cannot read the model folder {}: {}", folder.string(), error.message());
  std::vector<fs::path> files;
  for (const fs::path& path : entries) {
    // macOS leaves a hidden "._name" beside each file that it copies.
    const bool hidden = path.filename().string().starts_with('.');
    if (!hidden && path.extension() == extension) files.push_back(path);
  }
  std::ranges::sort(files);
  return files;
}

std::string stamp_of(const fs::path& path, std::span<const std::byte> bytes) {
  const auto tail = bytes.last(std::min<size_t>(bytes.size(), 65536));
  const std::string_view sample(reinterpret_cast<const char*>(tail.data()), tail.size());
  return fmt::format("{} {} {:x};", bytes.size(),
                     fs::last_write_time(path).time_since_epoch().count(),
                     std::hash<std::string_view>()(sample));
}

void add(const StoredTensor& tensor, const fs::path& file, TensorMap& tensors) {
  if (tensors.emplace(tensor.name, tensor).second) return;
  throw Error("{}: tensor {} is in more than one file", file.parent_path().string(), tensor.name);
}

}  // namespace

bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void refuse_weights_in(const fs::path& folder, std::string_view extension) {
  const std::vector<fs::path> files = files_with_extension(folder, extension);
  if (files.empty()) return;
  throw Error("{}: {} weights are not supported; use a safetensors checkpoint of this model",
              files.front().string(), extension);
}

TensorMap WeightFiles::open(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) return open_files({path});
  const fs::path single = path / "model.safetensors";
  const fs::path index = path / "model.safetensors.index.json";
  if (is_listed(single)) return open_files({single});
  if (is_listed(index)) return open_shards(index);
  const std::vector<fs::path> loose = files_with_extension(path, ".safetensors");
  if (!loose.empty()) return open_files(loose);
  for (const char* other : {".gguf", ".bin", ".pth", ".pt"}) refuse_weights_in(path, other);
  throw Error("{} has no weights: model.safetensors is missing", path.string());
}

void WeightFiles::drop_resident_pages() const {
  for (const MappedFile& file : files_) file.drop_resident_pages();
}

std::vector<StoredTensor> WeightFiles::map_file(const fs::path& path) {
  const MappedFile& file = files_.emplace_back(path);
  stamp_ += stamp_of(path, file.bytes());
  try {
    return parse_safetensors(file.bytes());
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

TensorMap WeightFiles::open_files(const std::vector<fs::path>& paths) {
  TensorMap tensors;
  for (const fs::path& path : paths) {
    for (const StoredTensor& tensor : map_file(path)) add(tensor, path, tensors);
  }
  return tensors;
}

TensorMap WeightFiles::open_shards(const fs::path& index) {
  const std::map<std::string, std::string> file_of = read_shard_index(index);
  std::set<std::string> files;
  for (const auto& [name, file] : file_of) files.insert(file);
  TensorMap tensors;
  for (const std::string& file : files) {
    for (const StoredTensor& tensor : map_file(index.parent_path() / file)) {
      const auto listed = file_of.find(tensor.name);
      if (listed == file_of.end() || listed->second == file) add(tensor, index, tensors);
    }
  }
  for (const auto& [name, file] : file_of) {
    if (tensors.contains(name)) continue;
    throw Error("{} puts {} in {}, which lacks it", index.string(), name, file);
  }
  return tensors;
}

}  // namespace tokenmill
