#include "checkpoint/hub/gguf_preview.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <span>
#include <string>

#include "checkpoint/gguf/architectures.h"
#include "checkpoint/gguf/file.h"

namespace tokenmill::hub {
namespace {

namespace fs = std::filesystem;

// The vocabulary makes up most of a header: 1 to 16 MB.
constexpr uint64_t kFirstRead = uint64_t{2} << 20;
constexpr uint64_t kLongestHeader = uint64_t{128} << 20;

// `bytes` keeps what the header points into.
gguf::Header fetch_header(HubClient& client, const RemoteFile& file, std::string& bytes) {
  for (uint64_t size = kFirstRead;; size *= 4) {
    bytes += client.read_range(file, bytes.size(), size - bytes.size());
    try {
      return {std::as_bytes(std::span(bytes)), file.name};
    } catch (const gguf::CutOff&) {
      if (bytes.size() < size || size >= kLongestHeader) throw;
    }
  }
}

}  // namespace

GgufPreview::GgufPreview() {
  std::error_code error;
  std::string pattern = (fs::temp_directory_path(error) / "tokenmill-XXXXXX").string();
  if (error) throw Error("there is no temporary folder: {}; set TMPDIR", error.message());
  if (mkdtemp(pattern.data()) == nullptr) {
    throw Error("cannot make the folder {}: {}; set TMPDIR", pattern, errno_message());
  }
  folder_ = pattern;
}

GgufPreview::~GgufPreview() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

fs::path GgufPreview::add(HubClient& client, const RemoteFile& file) {
  std::string bytes;
  const gguf::Header header = fetch_header(client, file, bytes);
  const fs::path path = folder_ / fs::path(file.name).filename();
  std::ofstream out(path, std::ios::binary);
  out << std::string_view(bytes).substr(0, header.data_start());
  for (const gguf::Tensor& tensor : header.tensors()) {
    if (tensor.name != gguf::kRotaryDivisors || tensor.offset >= *file.size) continue;
    const uint64_t start = header.data_start() + tensor.offset;
    const uint64_t size = std::min(gguf::byte_size(header, tensor), kFirstRead);
    out.seekp(static_cast<std::streamoff>(start)) << client.read_range(file, start, size);
  }
  out.close();
  std::error_code error;
  fs::resize_file(path, *file.size, error);
  if (!out || error) throw Error("cannot write {}; set TMPDIR to another folder", path.string());
  return path;
}

}  // namespace tokenmill::hub
