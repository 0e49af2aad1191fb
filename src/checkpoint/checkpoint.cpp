#include "checkpoint/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/shard_index.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

// A broken link counts, so that opening it reports the real problem.
bool is_listed(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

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

void refuse_weights_in(const fs::path& folder, std::string_view extension) {
  const std::vector<fs::path> files = files_with_extension(folder, extension);
  if (files.empty()) return;
  throw Error("{}: {} weights are not supported; use a safetensors checkpoint of this model",
              files.front().string(), extension);
}

std::string stamp_of(const fs::path& path, std::span<const std::byte> bytes) {
  const auto tail = bytes.last(std::min<size_t>(bytes.size(), 65536));
  const std::string_view sample(reinterpret_cast<const char*>(tail.data()), tail.size());
  return fmt::format("{} {} {:x};", bytes.size(),
                     fs::last_write_time(path).time_since_epoch().count(),
                     std::hash<std::string_view>()(sample));
}

}  // namespace

Json read_config_json(const fs::path& folder) {
  const fs::path path = folder / "config.json";
  if (!is_listed(path)) {
    refuse_weights_in(folder, ".gguf");
    throw Error("{} is not a model folder: it has no config.json", folder.string());
  }
  Json config = read_json_file(path);
  if (!config.is_object()) throw Error("{} must hold a JSON object", path.string());
  return config;
}

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  const fs::path single = folder_ / "model.safetensors";
  const fs::path index = folder_ / "model.safetensors.index.json";
  if (!is_listed(single) && is_listed(index)) {
    add_indexed_shards(index);
    return;
  }
  const std::vector<fs::path> paths =
      is_listed(single) ? std::vector{single} : files_with_extension(folder_, ".safetensors");
  if (paths.empty()) {
    for (const char* other : {".gguf", ".bin", ".pth", ".pt"}) refuse_weights_in(folder_, other);
    throw Error("{} has no weights: model.safetensors is missing", folder_.string());
  }
  for (const fs::path& path : paths) {
    for (const StoredTensor& tensor : map_file(path)) add(tensor);
  }
}

FloatMatrix Checkpoint::take_matrix(const std::string& name, int rows, int columns) {
  const StoredTensor tensor =
      take(name, {static_cast<uint64_t>(rows), static_cast<uint64_t>(columns)});
  return {*tensor.type, rows, columns, tensor.data.data()};
}

std::vector<float> Checkpoint::take_vector(const std::string& name, int size) {
  const StoredTensor tensor = take(name, {static_cast<uint64_t>(size)});
  std::vector<float> values(size);
  decode_floats(*tensor.type, tensor.data.data(), values);
  return values;
}

size_t Checkpoint::count_values(FloatType type) const {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors_) bytes += tensor.type == type ? tensor.data.size() : 0;
  return bytes / size_of(type);
}

void Checkpoint::discard(std::string_view suffix) {
  std::erase_if(tensors_, [&](const auto& entry) { return entry.first.ends_with(suffix); });
}

void Checkpoint::check_all_taken() const {
  if (tensors_.empty()) return;
  const size_t others = tensors_.size() - 1;
  throw Error("{}: the model that config.json describes has no use for tensor {}{}",
              folder_.string(), tensors_.begin()->first,
              others > 0 ? fmt::format(" and {} more", others) : "");
}

void Checkpoint::drop_resident_pages() const {
  for (const MappedFile& file : files_) file.drop_resident_pages();
}

std::vector<StoredTensor> Checkpoint::map_file(const fs::path& path) {
  const MappedFile& file = files_.emplace_back(path);
  stamp_ += stamp_of(path, file.bytes());
  try {
    return parse_safetensors(file.bytes());
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

void Checkpoint::add(const StoredTensor& tensor) {
  if (!tensors_.emplace(tensor.name, tensor).second) {
    throw Error("{}: tensor {} is in more than one safetensors file", folder_.string(),
                tensor.name);
  }
}

void Checkpoint::add_indexed_shards(const fs::path& index) {
  const std::map<std::string, std::string> file_of = read_shard_index(index);
  std::set<std::string> files;
  for (const auto& [name, file] : file_of) files.insert(file);
  for (const std::string& file : files) {
    for (const StoredTensor& tensor : map_file(folder_ / file)) {
      const auto listed = file_of.find(tensor.name);
      if (listed == file_of.end() || listed->second == file) add(tensor);
    }
  }
  for (const auto& [name, file] : file_of) {
    if (!contains(name))
      throw Error("{} puts {} in {}, which lacks it", index.string(), name, file);
  }
}

StoredTensor Checkpoint::take(const std::string& name, const std::vector<uint64_t>& shape) {
  auto entry = tensors_.extract(name);
  if (entry.empty()) throw Error("{}: tensor {} is missing", folder_.string(), name);
  StoredTensor& tensor = entry.mapped();
  if (!tensor.type) {
    throw Error("{}: tensor {} is {}, which is not supported (BF16, F16 and F32 are)",
                folder_.string(), name, tensor.dtype);
  }
  if (tensor.shape != shape) {
    throw Error("{}: tensor {} has shape [{}], but config.json implies [{}]", folder_.string(),
                name, fmt::join(tensor.shape, ", "), fmt::join(shape, ", "));
  }
  return std::move(tensor);
}

}  // namespace tokenmill
