#include "checkpoint/weight_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "base/error.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/weights.h"
#include "checkpoint/pickle/torch_file.h"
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

void refuse_lfs_pointer(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (!text.starts_with("version https://git-lfs")) return;
  throw Error("this is a Git LFS pointer, not the weights; run `git lfs pull` in its folder");
}

void add(StoredTensor tensor, const fs::path& file, TensorMap& tensors) {
  tensor.file = file.string();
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
  if (extension == ".gguf") {
    throw Error("to load {}, name that file instead of its folder", files.front().string());
  }
  throw Error(
      "{}: such {} weights are not supported; use a checkpoint of this model in the "
      "Transformers format",
      files.front().string(), extension);
}

TensorMap WeightFiles::open(const fs::path& path) {
  if (gguf::is_gguf(path)) {
    return gguf::read_weights(path, [this](const fs::path& part) {
      const std::span<const std::byte> bytes = files_.emplace_back(part).bytes();
      add_to_stamps(part, bytes);
      return bytes;
    });
  }
  if (is_listed(path) && !fs::is_directory(path)) {
    return path.extension() == ".json" ? open_shards(path) : open_files({path});
  }
  for (const WeightLayout& layout : kWeightLayouts) {
    if (is_listed(path / layout.single)) return open_files({path / layout.single});
    if (is_listed(path / layout.index)) return open_shards(path / layout.index);
  }
  const std::vector<fs::path> loose = files_with_extension(path, ".safetensors");
  if (!loose.empty()) return open_files(loose);
  for (const char* other : {".gguf", ".bin", ".pth", ".pt"}) refuse_weights_in(path, other);
  throw Error("{} has no weights: model.safetensors is missing", path.string());
}

size_t WeightFiles::bytes() const {
  size_t total = 0;
  for (const MappedFile& file : files_) total += file.bytes().size();
  return total;
}

void WeightFiles::drop_resident_pages() const {
  for (const MappedFile& file : files_) file.drop_resident_pages();
}

void WeightFiles::add_to_stamps(const fs::path& path, std::span<const std::byte> bytes) {
  const auto tail = bytes.last(std::min<size_t>(bytes.size(), 65536));
  const size_t sample =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(tail.data()), tail.size()});
  const auto time = fs::last_write_time(path).time_since_epoch().count();
  stamp_ += fmt::format("{} {} {:x};", bytes.size(), time, sample);
  content_stamp_ += fmt::format("{} {:x};", bytes.size(), sample);
}

std::vector<StoredTensor> WeightFiles::map_file(const fs::path& path) {
  const MappedFile& file = files_.emplace_back(path);
  add_to_stamps(path, file.bytes());
  try {
    refuse_lfs_pointer(file.bytes());
    if (path.extension() != ".bin") return parse_safetensors(file.bytes());
    TorchFile parsed = parse_torch_file(file.bytes());
    std::ranges::move(parsed.copies, std::back_inserter(copies_));
    return std::move(parsed.tensors);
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
    const fs::path path = index.parent_path() / file;
    for (const StoredTensor& tensor : map_file(path)) {
      const auto listed = file_of.find(tensor.name);
      if (listed == file_of.end() || listed->second == file) add(tensor, path, tensors);
    }
  }
  for (const auto& [name, file] : file_of) {
    if (tensors.contains(name)) continue;
    throw Error("{} puts {} in {}, which lacks it", index.string(), name, file);
  }
  return tensors;
}

}  // namespace tokenmill
