#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/json_fwd.h"
#include "checkpoint/config.h"

// The GGUF container: typed metadata, a table of tensors, and their data. Every Error names the
// file.
namespace tokenmill::gguf {

// Whether `path` is a file that is named as a GGUF file, or starts like one.
bool is_gguf(const std::filesystem::path& path);

struct Tensor {
  std::string name;
  uint32_t type = 0;            // See tensor_types.h.
  std::vector<uint64_t> shape;  // Outermost first, as PyTorch gives it.
  uint64_t offset = 0;          // From the start of the data.
};

// The bytes end before the header does.
class CutOff : public Error {
 public:
  using Error::Error;
};

// All that comes before the tensors' data. It points into the bytes that it was read from.
class Header {
 public:
  Header(std::span<const std::byte> bytes, std::string file_name);

  const std::string& file_name() const { return file_name_; }

  // The metadata, but for its lists.
  const Config& settings() const { return settings_; }

  // These give nothing for a key that is not a list, and throw for a list of another type.
  std::vector<std::string_view> texts(const std::string& key) const;
  std::vector<double> numbers(const std::string& key) const;

  const std::vector<Tensor>& tensors() const { return tensors_; }
  uint64_t alignment() const { return alignment_; }
  uint64_t data_start() const { return data_start_; }

 private:
  class Parser;
  struct List {
    uint32_t type = 0;
    uint64_t count = 0;
    std::span<const std::byte> bytes;
  };

  std::string file_name_;
  Config settings_;
  std::map<std::string, List> lists_;
  std::vector<Tensor> tensors_;
  uint64_t alignment_ = 0;
  uint64_t data_start_ = 0;
};

// One file, mapped read-only.
class File {
 public:
  explicit File(const std::filesystem::path& path)
      : mapped_(path), header_(mapped_.bytes(), path.string()) {}

  std::span<const std::byte> bytes() const { return mapped_.bytes(); }
  const Header& header() const { return header_; }

 private:
  MappedFile mapped_;
  Header header_;
};

// Throws Error unless we read the tensor's type, and its rows are whole blocks of it.
uint64_t byte_size(const Header& header, const Tensor& tensor);

// Also throws Error unless the tensor lies within the file.
std::span<const std::byte> data_of(const Header& header, const Tensor& tensor,
                                   std::span<const std::byte> file);

// Throws Error unless all that holds for every tensor, and each starts where the one before ends.
void check_layout(const Header& header, std::span<const std::byte> file);

// "FILE: tensor NAME <problem>"
[[noreturn]] void reject(const Header& header, const Tensor& tensor, std::string_view problem);

}  // namespace tokenmill::gguf
