#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>

#include "checkpoint/gguf/file.h"

namespace tokenmill::gguf {

struct Entry {
  const File& file;
  const Tensor& tensor;
};

// A model in one file, or split over several.
class Parts {
 public:
  // Throws Error if a part is missing, or is not the one that its name says.
  explicit Parts(const std::filesystem::path& first);
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  // The first part's, which has the model's metadata.
  const Header& header() const { return files_.front().header(); }
  const std::deque<File>& files() const { return files_; }
  const std::map<std::string, Entry>& tensors() const { return tensors_; }

  // Throws Error if there is no such tensor.
  const Entry& find(const std::string& name) const;

 private:
  void add_tensors(const File& file);

  std::deque<File> files_;
  std::map<std::string, Entry> tensors_;
};

}  // namespace tokenmill::gguf
