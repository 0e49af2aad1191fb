#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"

namespace tokenmill {

// A linear module of the checkpoint: NAME.weight and perhaps NAME.bias.
struct Projection {
  std::string name;
  int outputs = 0;
};

// Moves a checkpoint's weights into a back end, and decides on their formats.
class WeightLoader {
 public:
  WeightLoader(Checkpoint& checkpoint, Backend& backend, std::optional<WeightFormat> quantization,
               std::optional<FloatType> narrow_to)
      : checkpoint_(checkpoint),
        backend_(backend),
        quantization_(quantization),
        narrow_to_(narrow_to) {}

  Checkpoint& checkpoint() { return checkpoint_; }
  Backend& backend() { return backend_; }

  // Stacks projections of one input into one matrix, which load() completes.
  MatrixSource take(const std::vector<Projection>& parts, int inputs, bool biased);
  std::unique_ptr<Matrix> load(const MatrixSource& source);

  // An embedding or an output head. It keeps at least 8 bits: 6 would double the model's error.
  std::unique_ptr<Matrix> load_vocabulary(const std::string& name, int vocab_size, int width);

  // The quantization, or else the format that holds the most weights. Load a matrix first.
  WeightFormat main_format() const;

 private:
  WeightFormat format_for(const std::vector<FloatMatrix>& parts) const;

  Checkpoint& checkpoint_;
  Backend& backend_;
  std::optional<WeightFormat> quantization_;
  std::optional<FloatType> narrow_to_;
  std::map<WeightFormat, size_t> weights_by_format_;
};

}  // namespace tokenmill
