#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json_fwd.h"
#include "checkpoint/safetensors.h"

namespace tokenmill {

// The object in a model folder's config.json.
Json read_config_json(const std::filesystem::path& folder);

// The tensors of a model folder, in one safetensors file or in shards. A model takes each of them
// once, so that a checkpoint with more or other weights than it knows is never run wrongly.
class Checkpoint {
 public:
  explicit Checkpoint(std::filesystem::path folder);

  // Changes whenever the files do. It holds their sizes, their times and a sample of their bytes,
  // as some image builders give every file the same time.
  const std::string& stamp() const { return stamp_; }

  // Of the tensors not yet taken.
  size_t count_values(FloatType type) const;

  bool contains(const std::string& name) const { return tensors_.contains(name); }

  // These throw Error if the tensor is missing, has another shape, or is not a float type.
  // The matrix points into the checkpoint.
  FloatMatrix take_matrix(const std::string& name, int rows, int columns);
  std::vector<float> take_vector(const std::string& name, int size);

  // Marks the tensors whose names end in `suffix` as not needed.
  void discard(std::string_view suffix);

  // Throws Error if a tensor was neither taken nor discarded.
  void check_all_taken() const;

  // Keeps what was read of the files from counting as the process's memory.
  void drop_resident_pages() const;

 private:
  std::vector<StoredTensor> map_file(const std::filesystem::path& path);
  void add(const StoredTensor& tensor);
  void add_indexed_shards(const std::filesystem::path& index);
  StoredTensor take(const std::string& name, const std::vector<uint64_t>& shape);

  std::filesystem::path folder_;
  std::deque<MappedFile> files_;
  std::string stamp_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace tokenmill
