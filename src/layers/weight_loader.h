#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/checkpoint.h"
#include "layers/sharding.h"

namespace tokenmill {

// A linear module of the checkpoint: NAME.weight and perhaps NAME.bias.
struct Projection {
  std::string name;
  int outputs = 0;
  bool transposed = false;  // Saved as [inputs][outputs], as GPT-2's Conv1D is.
};

// Where a projection's outputs lie in a loaded matrix.
struct LinearModule {
  std::string name;
  const Matrix* matrix = nullptr;
  int first_output = 0;
  int outputs = 0;
  int inputs = 0;
  std::vector<Range> held;  // Those of its outputs that the matrix has, end to end.
};

// Moves a checkpoint's weights into a back end, and decides on their formats.
class WeightLoader {
 public:
  WeightLoader(Checkpoint& checkpoint, Backend& backend, std::optional<WeightFormat> quantization,
               std::optional<FloatType> narrow_to, const Shard& shard = {})
      : checkpoint_(checkpoint),
        backend_(backend),
        quantization_(quantization),
        narrow_to_(narrow_to),
        shard_(shard) {}

  Checkpoint& checkpoint() { return checkpoint_; }
  Backend& backend() { return backend_; }
  // What a decoder is to load. Only the layers that it hands this to are split.
  const Shard& shard() const { return shard_; }

  // For the matrices taken from now on. Returns the earlier setting.
  std::optional<WeightFormat> set_quantization(std::optional<WeightFormat> quantization) {
    return std::exchange(quantization_, quantization);
  }

  // Quantizing can give a bias to a norm or a projection that had none.
  bool has_added_bias(const std::string& module) const {
    return checkpoint_.format() != nullptr && checkpoint_.contains(module + ".bias");
  }

  // Stacks projections of one input into one matrix, which load() completes.
  MatrixSource take(const std::vector<Projection>& parts, int inputs, bool biased);
  std::unique_ptr<Matrix> load(const MatrixSource& source);
  // Loads only these of the stacked outputs, which ascend.
  std::unique_ptr<Matrix> load_outputs(const MatrixSource& source, const std::vector<Range>& kept);
  // Loads this rank's outputs of a matrix whose results all ranks of the stage get.
  std::unique_ptr<Matrix> load_share(MatrixSource source, const Shard& shard);

  // An embedding or an output head. It is never cut below 8 bits: 6 would double the model's error.
  std::unique_ptr<Matrix> load_vocabulary(const std::string& name, int vocab_size, int width,
                                          const Shard& shard = {});

  // A small table, such as of positions or token types, in the type that it was saved in.
  std::unique_ptr<Matrix> load_table(const std::string& name, int rows, int width);

  // The same source, with neither its weights nor its inputs rounded.
  static MatrixSource unrounded(MatrixSource source);

  // The projections that take() and load() have seen so far, in order: what adapters can update.
  std::vector<LinearModule>& modules() { return modules_; }

  // The quantization, or else the format that holds the most float weights. Load a matrix first.
  WeightFormat main_format() const;

 private:
  std::unique_ptr<Matrix> load_counted(const MatrixSource& source);

  Checkpoint& checkpoint_;
  Backend& backend_;
  std::optional<WeightFormat> quantization_;
  std::optional<FloatType> narrow_to_;
  Shard shard_;
  std::map<WeightFormat, size_t> weights_by_format_;
  std::vector<LinearModule> modules_;
  size_t resident_bytes_ = 0;  // Of the checkpoint.
};

}  // namespace tokenmill
