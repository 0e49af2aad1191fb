#include "checkpoint/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

uint64_t wide(int size) { return static_cast<uint64_t>(size); }

template <size_t Bytes>
void transpose_values(const std::byte* from, size_t rows, size_t columns, std::byte* to) {
  constexpr size_t kBand = 32;  // Rows read side by side, so that writes fill whole cache lines.
  for (size_t first = 0; first < rows; first += kBand) {
    const size_t end = std::min(first + kBand, rows);
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = first; row < end; ++row) {
        std::memcpy(to + (column * rows + row) * Bytes, from + (row * columns + column) * Bytes,
                    Bytes);
      }
    }
  }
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

Checkpoint::Checkpoint(fs::path path) : path_(std::move(path)), tensors_(files_.open(path_)) {}

size_t Checkpoint::count_values(FloatType type) const {
  size_t bytes = 0;
  for (const auto& [name, tensor] : tensors_) bytes += tensor.type == type ? tensor.data.size() : 0;
  return bytes / size_of(type);
}

bool Checkpoint::contains_prefix(const std::string& prefix) const {
  const auto next = tensors_.lower_bound(prefix);
  return next != tensors_.end() && next->first.starts_with(prefix);
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) names.push_back(name);
  return names;
}

const std::vector<uint64_t>& Checkpoint::shape_of(const std::string& name) const {
  return find(name).shape;
}

FloatMatrix Checkpoint::take_matrix(const std::string& name, int rows, int columns) {
  const auto ends_name = [&](const std::string& suffix) { return name.ends_with(suffix); };
  if (dummy_ || std::ranges::none_of(transposed_, ends_name)) {
    return take_matrix(name, {wide(rows), wide(columns)});
  }
  values_taken_ += wide(rows) * wide(columns);
  return transpose(extract(name, {wide(columns), wide(rows)}));
}

FloatMatrix Checkpoint::take_matrix(const std::string& name, const std::vector<uint64_t>& shape) {
  const uint64_t rows = shape.front();
  const uint64_t columns =
      std::accumulate(shape.begin() + 1, shape.end(), uint64_t{1}, std::multiplies());
  values_taken_ += rows * columns;
  if (dummy_) return dummy_->matrix(name, rows, columns);
  const StoredTensor tensor = extract(name, shape);
  return {*tensor.type, static_cast<int>(rows), static_cast<int>(columns), tensor.data.data()};
}

std::vector<float> Checkpoint::take_vector(const std::string& name, int size) {
  values_taken_ += wide(size);
  if (dummy_) return dummy_->vector(name, size);
  const StoredTensor tensor = extract(name, {wide(size)});
  std::vector<float> values(size);
  decode_floats(*tensor.type, tensor.data.data(), values);
  return values;
}

void Checkpoint::unstack(const std::string& name, const std::string& prefix,
                         const std::vector<std::string>& parts, int count, int rows, int columns) {
  if (!contains(name)) return;
  const StoredTensor stack = extract(name, {wide(count), parts.size() * rows, wide(columns)});
  const size_t bytes = stack.data.size() / (count * parts.size());
  for (size_t i = 0; i < count * parts.size(); ++i) {
    StoredTensor part = stack;
    part.name = fmt::format("{}{}.{}.weight", prefix, i / parts.size(), parts[i % parts.size()]);
    part.shape = {wide(rows), wide(columns)};
    part.data = stack.data.subspan(i * bytes, bytes);
    if (!tensors_.emplace(part.name, part).second) {
      throw Error("{}: tensor {} repeats a part of {}", path_.string(), part.name, name);
    }
  }
}

void Checkpoint::discard(std::string_view suffix) {
  std::erase_if(tensors_, [&](const auto& entry) { return entry.first.ends_with(suffix); });
}

void Checkpoint::discard_prefix(std::string_view prefix) {
  std::erase_if(tensors_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

void Checkpoint::check_all_taken() const {
  if (tensors_.empty()) return;
  const size_t others = tensors_.size() - 1;
  throw Error("{}: the model that config.json describes has no use for tensor {}{}", path_.string(),
              tensors_.begin()->first, others > 0 ? fmt::format(" and {} more", others) : "");
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  const auto entry = tensors_.find(name);
  if (entry == tensors_.end()) throw Error("{}: tensor {} is missing", path_.string(), name);
  return entry->second;
}

StoredTensor Checkpoint::extract(const std::string& name, const std::vector<uint64_t>& shape) {
  StoredTensor tensor = find(name);
  tensors_.erase(name);
  if (!tensor.type) {
    throw Error("{}: tensor {} is {}, which is not supported (BF16, F16 and F32 are)",
                path_.string(), name, tensor.dtype);
  }
  if (tensor.shape != shape) {
    throw Error("{}: tensor {} has shape [{}], but config.json implies [{}]", path_.string(), name,
                fmt::join(tensor.shape, ", "), fmt::join(shape, ", "));
  }
  return tensor;
}

FloatMatrix Checkpoint::transpose(const StoredTensor& tensor) {
  std::byte* copy = copies_.emplace_back(tensor.data.size()).data();
  (tensor.type == FloatType::f32
       ? transpose_values<4>
       : transpose_values<2>)(tensor.data.data(), tensor.shape[0], tensor.shape[1], copy);
  return {*tensor.type, static_cast<int>(tensor.shape[1]), static_cast<int>(tensor.shape[0]), copy};
}

}  // namespace tokenmill
