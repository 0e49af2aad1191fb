#include "layers/weight_loader.h"

#include <algorithm>

namespace tokenmill {
namespace {

// Dropping pages visits every file, which is too slow to do for each of thousands of experts.
constexpr size_t kMostResidentBytes = size_t{16} << 20;

WeightFormat float_format(const std::vector<MatrixPart>& parts,
                          std::optional<FloatType> narrow_to) {
  const auto kept_type = [&](const MatrixPart& part) {
    const FloatType type = part.floats()->type;
    return type == FloatType::f32 ? narrow_to.value_or(type) : type;
  };
  const FloatType first = kept_type(parts.front());
  const bool uniform =
      std::ranges::all_of(parts, [&](const MatrixPart& part) { return kept_type(part) == first; });
  // Neither 16-bit type holds all the values of the other.
  return uniform ? weight_format_of(first) : WeightFormat::f32;
}

}  // namespace

MatrixSource WeightLoader::take(const std::vector<Projection>& parts, int inputs, bool biased) {
  MatrixSource source;
  for (const Projection& part : parts) {
    const std::string weight = part.name + ".weight";
    source.parts.push_back(part.transposed
                               ? checkpoint_.take_matrix(weight, inputs, part.outputs).transposed()
                               : checkpoint_.take_matrix(weight, part.outputs, inputs));
    source.part_names.push_back(part.name);
    source.name += source.name.empty() ? part.name : " + " + part.name;
    if (!biased) continue;
    const std::vector<float> bias = checkpoint_.take_vector(part.name + ".bias", part.outputs);
    source.bias.insert(source.bias.end(), bias.begin(), bias.end());
  }
  source.format = quantization_.value_or(float_format(source.parts, narrow_to_));
  return source;
}

std::unique_ptr<Matrix> WeightLoader::load(const MatrixSource& source) {
  std::unique_ptr<Matrix> matrix = backend_.load_matrix(source);
  for (const MatrixPart& part : source.parts) {
    const size_t weights = static_cast<size_t>(part.rows()) * part.columns();
    weights_by_format_[source.format] += weights;
    resident_bytes_ += part.bytes();
  }
  if (resident_bytes_ > kMostResidentBytes) {
    checkpoint_.drop_resident_pages();
    resident_bytes_ = 0;
  }
  int first_output = 0;
  for (size_t i = 0; i < source.part_names.size(); ++i) {
    const MatrixPart& part = source.parts.at(i);
    modules_.push_back(
        {source.part_names[i], matrix.get(), first_output, part.rows(), part.columns()});
    first_output += part.rows();
  }
  return matrix;
}

std::unique_ptr<Matrix> WeightLoader::load_vocabulary(const std::string& name, int vocab_size,
                                                      int width) {
  MatrixSource source = take({{name, vocab_size}}, width, /*biased=*/false);
  if (source.format == WeightFormat::mxfp6) source.format = WeightFormat::int8;
  return load(source);
}

std::unique_ptr<Matrix> WeightLoader::load_table(const std::string& name, int rows, int width) {
  return load(unrounded(take({{name, rows}}, width, /*biased=*/false)));
}

MatrixSource WeightLoader::unrounded(MatrixSource source) {
  source.format = float_format(source.parts, std::nullopt);
  source.float_inputs = true;
  return source;
}

WeightFormat WeightLoader::main_format() const {
  if (quantization_) return *quantization_;
  const auto count = [](const auto& entry) { return entry.second; };
  return std::ranges::max_element(weights_by_format_, {}, count)->first;
}

}  // namespace tokenmill
