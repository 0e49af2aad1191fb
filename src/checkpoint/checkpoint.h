#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "checkpoint/dummy_weights.h"
#include "checkpoint/quantized/saved_format.h"
#include "checkpoint/weight_files.h"

namespace tokenmill {

// The object in a model folder's config.json.
Json read_config_json(const std::filesystem::path& folder);

// A model's tensors. The model takes each of them once, so that a checkpoint with more or other
// weights than it knows is never run wrongly. A copy shares the files, and is taken from apart.
class Checkpoint {
 public:
  // `path` is a model folder, or one file of weights.
  explicit Checkpoint(std::filesystem::path path, std::shared_ptr<const SavedFormat> format = {});
  // Lists no tensors, but makes up any that is taken.
  Checkpoint(FloatType type, uint64_t seed, std::shared_ptr<const SavedFormat> format = {});
  // The weights in a PEFT adapter's folder.
  static Checkpoint of_adapter(const std::filesystem::path& folder);

  // Changes whenever the files, or the settings for reading them, do.
  std::string stamp() const;
  // Equal for copies of the files, wherever they are.
  const std::string& content_stamp() const { return files_->content_stamp(); }
  size_t file_bytes() const { return files_->bytes(); }
  // Null for plain floats.
  const SavedFormat* format() const { return format_.get(); }
  bool is_dummy() const { return dummy_.has_value(); }

  // These describe the tensors not yet taken.
  bool contains(const std::string& name) const { return tensors_.contains(name); }
  bool contains_prefix(const std::string& prefix) const;
  std::vector<std::string> names() const;
  const std::vector<uint64_t>& shape_of(const std::string& name) const;

  // NAME.weight of a linear module or a table, in floats or quantized. `transposed` floats are
  // saved as [inputs][outputs]. Throws Error if it is missing or has another shape.
  MatrixPart take_weights(const std::string& module, int outputs, int inputs,
                          bool transposed = false);

  // These also throw Error if the tensor is not in plain floats. Any matrix points into the
  // checkpoint.
  FloatMatrix take_matrix(const std::string& name, int rows, int columns);
  // For a convolution's kernel: the first axis makes the rows, and the others the columns.
  FloatMatrix take_matrix(const std::string& name, const std::vector<uint64_t>& shape);
  std::vector<float> take_vector(const std::string& name, int size);

  // The model's parameter count, once it is loaded.
  uint64_t values_taken() const { return values_taken_; }

  // If there is a tensor `from` and none `to`.
  void rename(const std::string& from, const std::string& to);

  // If there is a tensor `name`, of shape [count][parts * rows][columns], replaces it by matrices
  // named `prefix`INDEX.PART.weight. Throws Error if it has another shape.
  void unstack(const std::string& name, const std::string& prefix,
               const std::vector<std::string>& parts, int count, int rows, int columns);

  // These mark tensors as not needed, by the end or the start of their names.
  void discard(std::string_view suffix);
  void discard_prefix(std::string_view prefix);

  // Throws Error if a tensor was neither taken nor discarded.
  void check_all_taken() const;

  // Keeps what was read of the files from counting as the process's memory.
  void drop_resident_pages() const { files_->drop_resident_pages(); }

 private:
  const StoredTensor& find(const std::string& name) const;
  StoredTensor extract(const std::string& name, const std::vector<uint64_t>& shape);
  StoredTensor extract_floats(const std::string& name, const std::vector<uint64_t>& shape);

  std::filesystem::path path_;
  std::shared_ptr<const SavedFormat> format_;
  std::shared_ptr<WeightFiles> files_ = std::make_shared<WeightFiles>();
  std::optional<DummyWeights> dummy_;
  TensorMap tensors_;
  uint64_t values_taken_ = 0;
};

}  // namespace tokenmill
