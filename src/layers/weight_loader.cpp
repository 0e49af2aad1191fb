#include "layers/weight_loader.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tokenmill {
namespace {

// Dropping pages visits every file, which is too slow to do for each of thousands of experts.
constexpr size_t kMostResidentBytes = size_t{16} << 20;

// For the float parts. Without any, it only decides the type of adapters' updates.
WeightFormat float_format(const std::vector<MatrixPart>& parts,
                          std::optional<FloatType> narrow_to) {
  std::set<FloatType> types;
  for (const MatrixPart& part : parts) {
    if (part.floats() == nullptr) continue;
    const FloatType type = part.floats()->type;
    types.insert(type == FloatType::f32 ? narrow_to.value_or(type) : type);
  }
  if (types.empty()) return WeightFormat::bf16;
  // Neither 16-bit type holds all the values of the other.
  return types.size() == 1 ? weight_format_of(*types.begin()) : WeightFormat::f32;
}

// The rows of `kept` that fall in `part`, counted from its first.
std::vector<Range> ranges_within(Range part, const std::vector<Range>& kept) {
  std::vector<Range> inside;
  for (const Range& range : kept) {
    const int first = std::max(range.first, part.first);
    const int end = std::min(range.end(), part.end());
    if (first >= end) continue;
    if (!inside.empty() && inside.back().end() == first - part.first) {
      inside.back().count += end - first;
    } else {
      inside.push_back({first - part.first, end - first});
    }
  }
  return inside;
}

}  // namespace

MatrixSource WeightLoader::take(const std::vector<Projection>& parts, int inputs, bool biased) {
  MatrixSource source;
  for (const Projection& part : parts) {
    source.parts.push_back(
        checkpoint_.take_weights(part.name, part.outputs, inputs, part.transposed));
    source.part_names.push_back(part.name);
    source.name += source.name.empty() ? part.name : " + " + part.name;
    const std::vector<float> bias = biased || has_added_bias(part.name)
                                        ? checkpoint_.take_vector(part.name + ".bias", part.outputs)
                                        : std::vector<float>(part.outputs);
    source.bias.insert(source.bias.end(), bias.begin(), bias.end());
  }
  const auto is_zero = [](float value) { return value == 0; };
  if (!biased && std::ranges::all_of(source.bias, is_zero)) source.bias.clear();
  source.format = quantization_.value_or(float_format(source.parts, narrow_to_));
  source.requantize = quantization_.has_value();
  return source;
}

std::unique_ptr<Matrix> WeightLoader::load(const MatrixSource& source) {
  return load_outputs(source, {{0, source.stacked_outputs()}});
}

std::unique_ptr<Matrix> WeightLoader::load_outputs(const MatrixSource& source,
                                                   const std::vector<Range>& kept) {
  MatrixSource own = source;
  own.parts.clear();
  own.bias.clear();
  std::vector<LinearModule> modules;
  int own_outputs = 0;
  for (int index = 0, first = 0; const MatrixPart& part : source.parts) {
    const std::vector<Range> held = ranges_within({first, part.rows()}, kept);
    if (index < std::ssize(source.part_names)) {
      modules.push_back(
          {source.part_names[index++], nullptr, own_outputs, part.rows(), part.columns(), held});
    }
    for (const Range& rows : held) {
      own.parts.push_back(rows.count == part.rows() ? part : part.slice(rows.first, rows.count));
      own_outputs += rows.count;
      if (source.bias.empty()) continue;
      const auto bias = source.bias.begin() + first + rows.first;
      own.bias.insert(own.bias.end(), bias, bias + rows.count);
    }
    first += part.rows();
  }
  std::unique_ptr<Matrix> matrix = load_counted(own);
  for (LinearModule& module : modules)
    modules_.emplace_back(std::move(module)).matrix = matrix.get();
  return matrix;
}

std::unique_ptr<Matrix> WeightLoader::load_share(MatrixSource source, const Shard& shard) {
  const int outputs = source.stacked_outputs() / (source.gated ? 2 : 1);
  source.shares = share_out(outputs, shard, fmt::format("outputs of {}", source.name));
  const Range own = own_part(source.shares, outputs);
  if (!source.gated) return load_outputs(source, {own});
  return load_outputs(source, {own, {outputs + own.first, own.count}});
}

std::unique_ptr<Matrix> WeightLoader::load_counted(const MatrixSource& source) {
  std::unique_ptr<Matrix> matrix = backend_.load_matrix(source);
  for (const MatrixPart& part : source.parts) {
    const size_t weights = static_cast<size_t>(part.rows()) * part.columns();
    weights_by_format_[source.format] += part.floats() != nullptr ? weights : 0;
    resident_bytes_ += part.bytes();
  }
  if (resident_bytes_ > kMostResidentBytes) {
    checkpoint_.drop_resident_pages();
    resident_bytes_ = 0;
  }
  return matrix;
}

std::unique_ptr<Matrix> WeightLoader::load_vocabulary(const std::string& name, int vocab_size,
                                                      int width, const Shard& shard) {
  MatrixSource source = take({{name, vocab_size}}, width, /*biased=*/false);
  if (quantization_) source.format = WeightFormat::int8;
  source.requantize = false;
  source.is_for_first_rank = true;
  return load_share(std::move(source), shard);
}

std::unique_ptr<Matrix> WeightLoader::load_table(const std::string& name, int rows, int width) {
  return load(unrounded(take({{name, rows}}, width, /*biased=*/false)));
}

MatrixSource WeightLoader::unrounded(MatrixSource source) {
  source.format = float_format(source.parts, std::nullopt);
  source.float_inputs = true;
  source.requantize = false;
  return source;
}

WeightFormat WeightLoader::main_format() const {
  if (quantization_) return *quantization_;
  const auto count = [](const auto& entry) { return entry.second; };
  return std::ranges::max_element(weights_by_format_, {}, count)->first;
}

}  // namespace tokenmill
