#include "checkpoint/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/settings.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

uint64_t wide(int size) { return static_cast<uint64_t>(size); }

fs::path weights_path(const fs::path& folder, const SavedFormat* format) {
  if (format == nullptr) return folder;
  for (const std::string& name : format->weight_files) {
    if (is_listed(folder / name)) return folder / name;
  }
  return folder;
}

// What states the shapes of the weights at `path`.
const char* describer_of(const fs::path& path) {
  if (gguf::is_gguf(path)) return "the file's metadata";
  const auto is_named = [&](const char* name) { return path.filename() == name; };
  return std::ranges::any_of(kAdapterFiles, is_named) ? "adapter_config.json" : "config.json";
}

// Tools leave tables, heads and routers in floats, and their settings need not say so.
bool is_usually_quantized(std::string_view module) {
  return module.find_first_of("0123456789") != std::string_view::npos &&
         !module.ends_with(".gate") && !module.ends_with("_gate");
}

}  // namespace

Json read_config_json(const fs::path& folder) {
  if (gguf::is_gguf(folder)) return gguf::read_config(folder);
  const fs::path path = folder / "config.json";
  if (!is_listed(path)) {
    refuse_weights_in(folder, ".gguf");
    throw Error("{} is not a model folder: it has no config.json", folder.string());
  }
  Json config = read_json_file(path);
  if (!config.is_object()) throw Error("{} must hold a JSON object", path.string());
  return config;
}

Checkpoint::Checkpoint(fs::path path, std::shared_ptr<const SavedFormat> format)
    : path_(std::move(path)),
      format_(std::move(format)),
      tensors_(files_->open(weights_path(path_, format_.get()))) {
  if (format_ && format_->lower) format_->lower(tensors_);
}

Checkpoint::Checkpoint(FloatType type, uint64_t seed, std::shared_ptr<const SavedFormat> format)
    : format_(std::move(format)), dummy_(std::in_place, type, seed) {}

Checkpoint Checkpoint::of_adapter(const fs::path& folder) {
  for (const char* name : kAdapterFiles) {
    if (is_listed(folder / name)) return Checkpoint(folder / name);
  }
  throw Error("{} has no weights: {} is missing", folder.string(), kAdapterFiles.front());
}

std::string Checkpoint::stamp() const {
  if (!format_) return files_->stamp();
  return fmt::format("{}{} {:x};", files_->stamp(), format_->method,
                     std::hash<std::string>()(format_->settings));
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

MatrixPart Checkpoint::take_weights(const std::string& module, int outputs, int inputs,
                                    bool transposed) {
  const std::string name = module + ".weight";
  if (dummy_ && format_ && format_->scheme_of && is_usually_quantized(module)) {
    if (const std::optional<QuantScheme> scheme = format_->scheme_of(module, inputs)) {
      values_taken_ += wide(outputs) * wide(inputs);
      return dummy_->quantized(name, *scheme, outputs, inputs);
    }
  }
  if (!dummy_ && find(name).read_matrix) {
    values_taken_ += wide(outputs) * wide(inputs);
    return extract(name, {wide(outputs), wide(inputs)}).read_matrix();
  }
  return transposed ? take_matrix(name, inputs, outputs).transposed()
                    : take_matrix(name, outputs, inputs);
}

FloatMatrix Checkpoint::take_matrix(const std::string& name, int rows, int columns) {
  return take_matrix(name, {wide(rows), wide(columns)});
}

FloatMatrix Checkpoint::take_matrix(const std::string& name, const std::vector<uint64_t>& shape) {
  const uint64_t rows = shape.front();
  const uint64_t columns =
      std::accumulate(shape.begin() + 1, shape.end(), uint64_t{1}, std::multiplies());
  values_taken_ += rows * columns;
  if (dummy_) return dummy_->matrix(name, rows, columns);
  const StoredTensor tensor = extract_floats(name, shape);
  return {*tensor.type, static_cast<int>(rows), static_cast<int>(columns), tensor.data.data()};
}

std::vector<float> Checkpoint::take_vector(const std::string& name, int size) {
  values_taken_ += wide(size);
  if (dummy_) return dummy_->vector(name, size);
  const StoredTensor tensor = extract_floats(name, {wide(size)});
  std::vector<float> values(size);
  decode_floats(*tensor.type, tensor.data.data(), values);
  return values;
}

void Checkpoint::rename(const std::string& from, const std::string& to) {
  if (!contains(from) || contains(to)) return;
  auto entry = tensors_.extract(from);
  entry.key() = to;
  tensors_.insert(std::move(entry));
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
    if (stack.read_matrix) {
      part.read_matrix = [whole = stack.read_matrix, first = static_cast<int>(i) * rows, rows] {
        return whole().slice(first, rows);
      };
    }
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
  throw Error("{}: the model that {} describes has no use for tensor {}{}", path_.string(),
              describer_of(path_), tensors_.begin()->first,
              others > 0 ? fmt::format(" and {} more", others) : "");
}

const StoredTensor& Checkpoint::find(const std::string& name) const {
  const auto entry = tensors_.find(name);
  if (entry == tensors_.end()) throw Error("{}: tensor {} is missing", path_.string(), name);
  return entry->second;
}

StoredTensor Checkpoint::extract(const std::string& name, const std::vector<uint64_t>& shape) {
  StoredTensor tensor = find(name);
  tensors_.erase(name);
  if (!tensor.type && !tensor.read_matrix) {
    throw Error("{} is {}, which is not supported (BF16, F16 and F32 are, and {})", tensor.where(),
                tensor.dtype,
                format_ ? "the quantized layers of " + format_->method
                        : "quantized weights if config.json has a quantization_config");
  }
  if (tensor.shape != shape) {
    throw Error("{} has shape [{}], but {} implies [{}]", tensor.where(),
                fmt::join(tensor.shape, ", "), describer_of(path_), fmt::join(shape, ", "));
  }
  return tensor;
}

StoredTensor Checkpoint::extract_floats(const std::string& name,
                                        const std::vector<uint64_t>& shape) {
  StoredTensor tensor = extract(name, shape);
  if (tensor.read_matrix) throw Error("{} is quantized, but must be in floats", tensor.where());
  return tensor;
}

}  // namespace tokenmill
