#pragma once

#include <array>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "checkpoint/safetensors.h"

namespace tokenmill {

// One way to save a model's weights: in a single file, or in shards that an index lists.
struct WeightLayout {
  const char* single;
  const char* index;
};

// Both in order of preference.
inline constexpr std::array kWeightLayouts = {
    WeightLayout{"model.safetensors", "model.safetensors.index.json"},
    WeightLayout{"pytorch_model.bin", "pytorch_model.bin.index.json"}};
inline constexpr std::array kAdapterFiles = {"adapter_model.safetensors", "adapter_model.bin"};

// Finds the files that hold a model's weights, and keeps them mapped.
class WeightFiles {
 public:
  // `path` is a model folder, a shard index or one file. The tensors point into this object.
  // Throws Error.
  TensorMap open(const std::filesystem::path& path);

  // The files' sizes, their times and a sample of their bytes, as some image builders give every
  // file the same time.
  const std::string& stamp() const { return stamp_; }
  // The same without the times, so that copies on other hosts have it too.
  const std::string& content_stamp() const { return content_stamp_; }

  size_t bytes() const;
  void drop_resident_pages() const;

 private:
  void add_to_stamps(const std::filesystem::path& path, std::span<const std::byte> bytes);
  std::vector<StoredTensor> map_file(const std::filesystem::path& path);
  TensorMap open_files(const std::vector<std::filesystem::path>& paths);
  TensorMap open_shards(const std::filesystem::path& index);

  std::deque<MappedFile> files_;
  std::vector<std::vector<std::byte>> copies_;  // Of tensors that were saved out of row order.
  std::string stamp_;
  std::string content_stamp_;
};

// Whether a folder has this entry. A broken link counts, so that opening it reports the real
// problem.
bool is_listed(const std::filesystem::path& path);

// Throws Error if the folder has a file of a kind that we do not read.
void refuse_weights_in(const std::filesystem::path& folder, std::string_view extension);

}  // namespace tokenmill
