#include "checkpoint/gguf/file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <memory>
#include <set>
#include <utility>

#include "base/json.h"
#include "base/rounding.h"
#include "base/strings.h"
#include "checkpoint/byte_reader.h"
#include "checkpoint/gguf/tensor_types.h"

namespace tokenmill::gguf {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr int kDefaultAlignment = 32;
constexpr uint32_t kMostAxes = 4;
constexpr uint64_t kMostValues = uint64_t{1} << 48;
constexpr size_t kLongestName = 256;

enum ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, text, list, u64, i64, f64 };
// The least that a value of each type takes.
constexpr std::array<uint64_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8};

double read_number(ByteReader& reader, uint32_t type) {
  switch (type) {
    case u8:
    case boolean:
      return reader.read<uint8_t>();
    case i8:
      return reader.read<int8_t>();
    case u16:
      return reader.read<uint16_t>();
    case i16:
      return reader.read<int16_t>();
    case u32:
      return reader.read<uint32_t>();
    case i32:
      return reader.read<int32_t>();
    case u64:
      return static_cast<double>(reader.read<uint64_t>());
    case i64:
      return static_cast<double>(reader.read<int64_t>());
    case f32:
      return reader.read<float>();
    default:
      return reader.read<double>();
  }
}

Json number_as_json(double number, uint32_t type) {
  if (type == boolean) return number != 0;
  if (!std::isfinite(number)) return fmt::format("{}", number);  // Which no reader takes.
  // The author wrote 0.6, not 0.60000002384.
  if (type == f32) return *parse_number<double>(fmt::format("{}", static_cast<float>(number)));
  if (type == f64 || std::abs(number) > 0x1p53) return number;
  return static_cast<int64_t>(number);
}

}  // namespace

// Every length is checked against the bytes that are left before anything of that size is made.
class Header::Parser {
 public:
  Parser(std::span<const std::byte> bytes, Header& header)
      : bytes_(bytes), reader_(bytes), header_(header) {}

  void parse() {
    read_version();
    const auto tensors = read<uint64_t>();
    read_metadata(read<uint64_t>());
    header_.alignment_ = header_.settings_.positive<int>("general.alignment", kDefaultAlignment);
    if (!std::has_single_bit(header_.alignment_)) {
      header_.settings_.reject_value("general.alignment", "a power of two");
    }
    std::set<std::string> names;
    for (uint64_t i = 0; i < tensors; ++i) {
      place_ = fmt::format("entry {} of the table of tensors", i);
      const Tensor& tensor = header_.tensors_.emplace_back(read_tensor());
      if (!names.insert(tensor.name).second) reject(header_, tensor, "is listed twice");
    }
    header_.data_start_ = round_up<uint64_t>(position(), header_.alignment_);
  }

 private:
  uint64_t position() const { return bytes_.size() - reader_.remaining(); }

  [[noreturn]] void fail(std::string_view problem) const {
    throw Error("{}: the file is damaged: {} {}", header_.file_name_, place_, problem);
  }

  void require(uint64_t count, uint64_t bytes_each) const {
    if (count <= reader_.remaining() / bytes_each) return;
    throw CutOff("{}: the file is cut off or damaged: {} runs past its end; download it again",
                 header_.file_name_, place_);
  }

  template <class Number>
  Number read() {
    require(1, sizeof(Number));
    return reader_.read<Number>();
  }

  std::string_view read_text() {
    const auto size = read<uint64_t>();
    require(size, 1);
    return reader_.text(size);
  }

  // Names end up in messages.
  std::string read_name() {
    const std::string_view name = read_text();
    const auto is_control = [](unsigned char c) { return c < ' '; };
    if (name.empty() || name.size() > kLongestName || std::ranges::any_of(name, is_control)) {
      fail("has no proper name");
    }
    return std::string(name);
  }

  uint32_t read_type() {
    const auto type = read<uint32_t>();
    if (type >= kValueBytes.size()) fail(fmt::format("has the unknown type {}", type));
    return type;
  }

  void read_version() {
    const std::string& file = header_.file_name_;
    const std::string_view all(reinterpret_cast<const char*>(bytes_.data()), bytes_.size());
    if (all.starts_with("version https://git-lfs")) {
      throw Error("{}: this is a Git LFS pointer; run `git lfs pull` in its folder", file);
    }
    require(kMagic.size(), 1);
    if (reader_.text(kMagic.size()) != kMagic) throw Error("{} is not a GGUF file", file);
    const auto version = read<uint32_t>();
    if (version == 2 || version == 3) return;
    if (version == 3U << 24) throw Error("{}: big-endian GGUF files are not supported", file);
    throw Error("{}: GGUF version {} is not supported (2 and 3 are)", file, version);
  }

  void read_metadata(uint64_t count) {
    Json::object_t settings;
    std::set<std::string> keys;
    for (uint64_t i = 0; i < count; ++i) {
      place_ = fmt::format("entry {} of the metadata", i);
      const std::string key = read_name();
      place_ = key;
      if (!keys.insert(key).second) fail("is listed twice");
      const uint32_t type = read_type();
      require(1, kValueBytes[type]);
      if (type == list) {
        header_.lists_[key] = read_list();
      } else if (type == text) {
        settings.emplace_back(key, read_text());
      } else {
        settings.emplace_back(key, number_as_json(read_number(reader_, type), type));
      }
    }
    header_.settings_ = {std::make_shared<const Json>(std::move(settings)), header_.file_name_};
  }

  List read_list() {
    const uint32_t type = read_type();
    if (type == list) fail("is a list of lists");
    const auto count = read<uint64_t>();
    require(count, kValueBytes[type]);
    if (type != text) return {type, count, reader_.take(count * kValueBytes[type])};
    const uint64_t start = position();
    for (uint64_t i = 0; i < count; ++i) read_text();
    return {type, count, bytes_.subspan(start, position() - start)};
  }

  Tensor read_tensor() {
    Tensor tensor{.name = read_name()};
    place_ = "tensor " + tensor.name;
    const auto axes = read<uint32_t>();
    if (axes == 0 || axes > kMostAxes) fail(fmt::format("has {} axes", axes));
    uint64_t values = 1;
    for (uint32_t axis = 0; axis < axes; ++axis) {
      const auto size = read<uint64_t>();
      if (size == 0 || size > kMostValues / values) fail(fmt::format("has an axis of {}", size));
      values *= size;
      tensor.shape.insert(tensor.shape.begin(), size);
    }
    tensor.type = read<uint32_t>();
    tensor.offset = read<uint64_t>();
    return tensor;
  }

  std::span<const std::byte> bytes_;
  ByteReader reader_;
  Header& header_;
  std::string place_ = "the header";  // What is being read, for messages.
};

bool is_gguf(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  if (path.extension() == ".gguf") return true;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

Header::Header(std::span<const std::byte> bytes, std::string file_name)
    : file_name_(std::move(file_name)),
      settings_(std::make_shared<const Json>(Json::object()), file_name_) {
  Parser(bytes, *this).parse();
}

std::vector<std::string_view> Header::texts(const std::string& key) const {
  const auto found = lists_.find(key);
  if (found == lists_.end()) return {};
  if (found->second.type != text) settings_.reject(key, "must be a list of strings");
  ByteReader reader(found->second.bytes);
  std::vector<std::string_view> texts(found->second.count);
  for (std::string_view& item : texts) item = reader.text(reader.read<uint64_t>());
  return texts;
}

std::vector<double> Header::numbers(const std::string& key) const {
  const auto found = lists_.find(key);
  if (found == lists_.end()) return {};
  if (found->second.type == text) settings_.reject(key, "must be a list of numbers");
  ByteReader reader(found->second.bytes);
  std::vector<double> numbers(found->second.count);
  for (double& item : numbers) item = read_number(reader, found->second.type);
  return numbers;
}

std::span<const std::byte> data_of(const Header& header, const Tensor& tensor,
                                   std::span<const std::byte> file) {
  const uint64_t size = byte_size(header, tensor);
  const auto data = file.subspan(std::min<uint64_t>(header.data_start(), file.size()));
  if (tensor.offset > data.size() || size > data.size() - tensor.offset) {
    reject(header, tensor,
           "runs past the end of the file, which is cut off or damaged; download it again");
  }
  return data.subspan(tensor.offset, size);
}

uint64_t byte_size(const Header& header, const Tensor& tensor) {
  const TensorType* type = find_type(tensor.type);
  if (type == nullptr) reject(header, tensor, describe_unsupported(tensor.type));
  if (tensor.shape.back() % type->block_values != 0) {
    reject(header, tensor,
           fmt::format("has rows of {} values, but {} comes in blocks of {}", tensor.shape.back(),
                       type->name, type->block_values));
  }
  uint64_t values = 1;
  for (const uint64_t size : tensor.shape) values *= size;
  return values / type->block_values * type->block_bytes;
}

void check_layout(const Header& header, std::span<const std::byte> file) {
  const Tensor* previous = nullptr;
  uint64_t end = 0;
  for (const Tensor& tensor : header.tensors()) {
    if (tensor.offset != end) {
      reject(header, tensor,
             fmt::format("has the offset {}, but {} at {}: the file is damaged", tensor.offset,
                         previous ? "tensor " + previous->name + " ends" : "the data starts", end));
    }
    end += round_up<uint64_t>(data_of(header, tensor, file).size(), header.alignment());
    previous = &tensor;
  }
}

void reject(const Header& header, const Tensor& tensor, std::string_view problem) {
  throw Error("{}: tensor {} {}", header.file_name(), tensor.name, problem);
}

}  // namespace tokenmill::gguf
