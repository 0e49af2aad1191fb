#include "layers/weight_loader.h"

#include <algorithm>

namespace tokenmill {

MatrixSource WeightLoader::take(const std::vector<Projection>& parts, int inputs, bool biased) {
  MatrixSource source;
  for (const Projection& part : parts) {
    source.parts.push_back(checkpoint_.take_matrix(part.name + ".weight", part.outputs, inputs));
    source.name += source.name.empty() ? part.name : " + " + part.name;
    if (!biased) continue;
    const std::vector<float> bias = checkpoint_.take_vector(part.name + ".bias", part.outputs);
    source.bias.insert(source.bias.end(), bias.begin(), bias.end());
  }
  source.format = format_for(source.parts);
  return source;
}

std::unique_ptr<Matrix> WeightLoader::load(const MatrixSource& source) {
  std::unique_ptr<Matrix> matrix = backend_.load_matrix(source);
  checkpoint_.drop_resident_pages();
  for (const FloatMatrix& part : source.parts) {
    weights_by_format_[source.format] += static_cast<size_t>(part.rows) * part.columns;
  }
  return matrix;
}

std::unique_ptr<Matrix> WeightLoader::load_vocabulary(const std::string& name, int vocab_size,
                                                      int width) {
  MatrixSource source = take({{name, vocab_size}}, width, /*biased=*/false);
  if (source.format == WeightFormat::mxfp6) source.format = WeightFormat::int8;
  return load(source);
}

WeightFormat WeightLoader::main_format() const {
  if (quantization_) return *quantization_;
  const auto count = [](const auto& entry) { return entry.second; };
  return std::ranges::max_element(weights_by_format_, {}, count)->first;
}

WeightFormat WeightLoader::format_for(const std::vector<FloatMatrix>& parts) const {
  if (quantization_) return *quantization_;
  const auto kept_type = [&](const FloatMatrix& part) {
    return part.type == FloatType::f32 ? narrow_to_.value_or(part.type) : part.type;
  };
  const FloatType first = kept_type(parts.front());
  const bool uniform =
      std::ranges::all_of(parts, [&](const FloatMatrix& part) { return kept_type(part) == first; });
  // Neither 16-bit type holds all the values of the other.
  return uniform ? weight_format_of(first) : WeightFormat::f32;
}

}  // namespace tokenmill
