#include "checkpoint/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.

[[noreturn]] void throw_cut_off(size_t size, uint64_t needed, std::string_view for_what = "") {
  throw Error("the file is cut off: it has {} bytes and needs at least {}{}; download it again",
              size, needed, for_what);
}

std::string_view header_of(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (file.size() < kLengthBytes) throw_cut_off(file.size(), kLengthBytes);
  uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  if (length == 0 || length > kLargestHeader) throw Error("this is not a safetensors file");
  if (length > file.size() - kLengthBytes) throw_cut_off(file.size(), kLengthBytes + length);
  return text.substr(kLengthBytes, length);
}

std::optional<FloatType> float_type_named(std::string_view dtype) {
  if (dtype == "BF16") return FloatType::bf16;
  if (dtype == "F16") return FloatType::f16;
  if (dtype == "F32") return FloatType::f32;
  return std::nullopt;
}

std::vector<uint64_t> counts_in(const Json& entry, const char* key, std::string_view name) {
  const auto list = entry.find(key);
  const auto is_count = [](const Json& item) { return item.is_number_unsigned(); };
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    throw Error("tensor {} has no valid {}", name, key);
  }
  return list->get<std::vector<uint64_t>>();
}

// 0 for a type that nothing reads.
uint64_t element_bytes(std::string_view dtype) {
  if (dtype == "I8" || dtype == "U8" || dtype.starts_with("F8_")) return 1;
  if (dtype == "F16" || dtype == "BF16" || dtype == "I16" || dtype == "U16") return 2;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  return dtype == "F64" || dtype == "I64" || dtype == "U64" ? 8 : 0;
}

void check_size(const StoredTensor& tensor) {
  uint64_t bytes = element_bytes(tensor.dtype);
  if (bytes == 0) return;
  bool overflows = false;
  for (const uint64_t size : tensor.shape) overflows |= __builtin_mul_overflow(bytes, size, &bytes);
  if (overflows || bytes != tensor.data.size()) {
    throw Error("tensor {} has {} bytes, which does not fit {} of shape [{}]", tensor.name,
                tensor.data.size(), tensor.dtype, fmt::join(tensor.shape, ", "));
  }
}

StoredTensor parse_entry(const std::string& name, const Json& entry,
                         std::span<const std::byte> file, size_t data_start) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) throw Error("tensor {} has no dtype", name);
  const std::vector<uint64_t> offsets = counts_in(entry, "data_offsets", name);
  if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > UINT64_MAX - data_start) {
    throw Error("tensor {} has no valid data_offsets", name);
  }
  if (data_start + offsets[1] > file.size()) {
    throw_cut_off(file.size(), data_start + offsets[1], " for tensor " + name);
  }

  StoredTensor tensor{.name = name,
                      .dtype = dtype->get<std::string>(),
                      .shape = counts_in(entry, "shape", name),
                      .data = file.subspan(data_start + offsets[0], offsets[1] - offsets[0])};
  tensor.type = float_type_named(tensor.dtype);
  check_size(tensor);
  return tensor;
}

// The format requires that the tensors cover the data exactly once.
void check_coverage(std::vector<StoredTensor>& tensors, std::span<const std::byte> data) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) {
    return std::pair(tensor.data.data(), tensor.data.size());
  });
  size_t covered = 0;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.data.data() != data.data() + covered) {
      throw Error("tensor {} overlaps another or follows a gap", tensor.name);
    }
    covered += tensor.data.size();
  }
  if (covered < data.size()) throw Error("{} bytes follow the last tensor", data.size() - covered);
}

}  // namespace

std::vector<StoredTensor> parse_safetensors(std::span<const std::byte> file) {
  const std::string_view text = header_of(file);
  const Json header = parse_json(text);
  if (!header.is_object()) throw Error("the header is not a JSON object");

  const size_t data_start = kLengthBytes + text.size();
  std::vector<StoredTensor> tensors;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") tensors.push_back(parse_entry(name, entry, file, data_start));
  }
  check_coverage(tensors, file.subspan(data_start));
  return tensors;
}

}  // namespace tokenmill
