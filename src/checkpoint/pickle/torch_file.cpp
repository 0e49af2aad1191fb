#include "checkpoint/pickle/torch_file.h"

#include <algorithm>
#include <array>
#include <map>

#include "checkpoint/pickle/pickle.h"
#include "checkpoint/pickle/zip.h"

namespace tokenmill {
namespace {

using Bytes = std::span<const std::byte>;
using Kind = PickleValue::Kind;
using Storages = std::map<std::string_view, Bytes>;  // By key.

// The older form starts with a pickle of this number.
constexpr std::string_view kOlderMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

struct ElementType {
  std::string_view global;
  const char* dtype;  // As safetensors spells it.
  uint64_t bytes;
  std::optional<FloatType> float_type;
};

constexpr std::array<ElementType, 10> kElementTypes = {{
    {"torch.FloatStorage", "F32", 4, FloatType::f32},
    {"torch.HalfStorage", "F16", 2, FloatType::f16},
    {"torch.BFloat16Storage", "BF16", 2, FloatType::bf16},
    {"torch.DoubleStorage", "F64", 8},
    {"torch.LongStorage", "I64", 8},
    {"torch.IntStorage", "I32", 4},
    {"torch.ShortStorage", "I16", 2},
    {"torch.CharStorage", "I8", 1},
    {"torch.ByteStorage", "U8", 1},
    {"torch.BoolStorage", "BOOL", 1},
}};

[[noreturn]] void throw_malformed() { throw Error("its record is malformed"); }

const PickleValue& item(const PickleValue& list, size_t index, Kind kind) {
  if (index >= list.items.size() || list.items[index]->kind != kind) throw_malformed();
  return *list.items[index];
}

uint64_t count_at(const PickleValue& list, size_t index) {
  const int64_t number = item(list, index, Kind::integer).number;
  if (number < 0) throw_malformed();
  return number;
}

std::vector<uint64_t> counts_in(const PickleValue& list) {
  constexpr size_t kMostDimensions = 16;
  if (list.items.size() > kMostDimensions) throw_malformed();
  std::vector<uint64_t> counts(list.items.size());
  for (size_t i = 0; i < counts.size(); ++i) counts[i] = count_at(list, i);
  return counts;
}

uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c = 0) {
  if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a)) throw_malformed();
  return a;
}

// A storage's id is ("storage", type, key, device, size).
std::string_view key_of(const PickleValue& storage) {
  return item(*storage.arguments, 2, Kind::text).text;
}

const ElementType& type_of(const PickleValue& storage) {
  const std::string& global = item(*storage.arguments, 1, Kind::global).text;
  const auto* type = std::ranges::find(kElementTypes, global, &ElementType::global);
  if (type == kElementTypes.end()) throw Error("{} is not supported", global);
  return *type;
}

// Where a tensor's elements are in its storage.
struct View {
  uint64_t offset = 0;
  std::vector<uint64_t> shape;
  std::vector<uint64_t> strides;

  uint64_t elements() const {
    uint64_t product = 1;
    for (const uint64_t size : shape) product = multiply_add(product, size);
    return product;
  }

  uint64_t place_of(uint64_t element) const {
    uint64_t place = offset;
    for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
      place = multiply_add(element % shape[axis], strides[axis], place);
    }
    return place;
  }

  bool is_in_row_order() const {
    uint64_t expected = 1;
    for (size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
      if (shape[axis] > 1 && strides[axis] != expected) return false;
    }
    return true;
  }
};

class TensorReader {
 public:
  TensorReader(const Storages& storages, size_t file_size)
      : storages_(storages), copy_allowance_(2 * file_size) {}

  TorchFile read(const PickleValue& state_dict) {
    if (state_dict.kind != Kind::object ||
        !(state_dict.text.empty() || state_dict.text == "collections.OrderedDict")) {
      throw Error("it holds {}, not a dictionary of tensors", describe(state_dict));
    }
    for (size_t i = 0; i < state_dict.items.size(); i += 2) {
      const std::string& name = state_dict.items[i]->text;
      try {
        add(name, *state_dict.items[i + 1]);
      } catch (const Error& error) {
        throw Error("tensor {}: {}", name, error.what());
      }
    }
    return std::move(file_);
  }

 private:
  static std::string describe(const PickleValue& value) {
    const bool is_call = value.kind == Kind::object && !value.text.empty();
    return is_call ? "a call of " + value.text : "plain data";
  }

  // (storage, offset, shape, strides, ...)
  static const PickleValue& arguments_of(const PickleValue& value) {
    const bool is_parameter = value.arguments && value.text == "torch._utils._rebuild_parameter";
    const PickleValue& tensor = is_parameter ? item(*value.arguments, 0, Kind::object) : value;
    if (!tensor.arguments || (tensor.text != "torch._utils._rebuild_tensor_v2" &&
                              tensor.text != "torch._utils._rebuild_tensor")) {
      throw Error("it is {}, which is not supported", describe(tensor));
    }
    return *tensor.arguments;
  }

  void add(const std::string& name, const PickleValue& value) {
    const PickleValue& arguments = arguments_of(value);
    const PickleValue& storage = item(arguments, 0, Kind::persistent);
    const ElementType& type = type_of(storage);
    const View view{count_at(arguments, 1), counts_in(item(arguments, 2, Kind::list)),
                    counts_in(item(arguments, 3, Kind::list))};
    if (view.shape.size() != view.strides.size()) throw_malformed();
    const auto stored = storages_.find(key_of(storage));
    if (stored == storages_.end()) throw Error("its data is missing");
    file_.tensors.push_back({.name = name,
                             .dtype = type.dtype,
                             .type = type.float_type,
                             .shape = view.shape,
                             .data = data_of(view, stored->second, type.bytes)});
  }

  Bytes data_of(const View& view, Bytes storage, uint64_t width) {
    const uint64_t elements = view.elements();
    if (elements == 0) return {};
    if (view.place_of(elements - 1) >= storage.size() / width) {
      throw Error("it reaches beyond its data");
    }
    const uint64_t size = multiply_add(elements, width);
    if (view.is_in_row_order()) return storage.subspan(view.offset * width, size);

    // With strides of zero, a tiny file could ask for any amount of memory.
    if (size > copy_allowance_) throw Error("it is far larger than the file");
    copy_allowance_ -= size;
    std::vector<std::byte>& copy = file_.copies.emplace_back(size);
    for (uint64_t i = 0; i < elements; ++i) {
      std::memcpy(&copy[i * width], &storage[view.place_of(i) * width], width);
    }
    return copy;
  }

  const Storages& storages_;
  uint64_t copy_allowance_;
  TorchFile file_;
};

// FOLDER/data.pkl describes the tensors, and FOLDER/data/KEY holds a storage.
TorchFile parse_archive(Bytes file) {
  std::optional<ByteReader> description;
  Storages storages;
  for (const auto& [path, bytes] : read_zip(file)) {
    constexpr std::string_view kData = "data/";
    const std::string_view name = path.substr(path.find('/') + 1);
    if (name == "data.pkl") description.emplace(bytes);
    if (name.starts_with(kData)) storages.emplace(name.substr(kData.size()), bytes);
    if (name == "byteorder" && ByteReader(bytes).text(bytes.size()) != "little") {
      throw Error("big-endian weights are not supported");
    }
  }
  if (!description) throw Error("this ZIP archive was not written by torch.save");
  return TensorReader(storages, file.size()).read(Pickle(*description).root());
}

// Five pickles, and then each storage's length and elements in the order that the last one lists.
TorchFile parse_older_form(Bytes file) {
  ByteReader reader(file);
  const Pickle magic(reader);
  const Pickle version(reader);
  const Pickle system(reader);
  const Pickle description(reader);
  const Pickle keys(reader);

  std::map<std::string_view, uint64_t> widths;
  for (const PickleValue& value : description.values()) {
    if (value.kind == Kind::persistent) widths.emplace(key_of(value), type_of(value).bytes);
  }
  Storages storages;
  for (const PickleValue* key : keys.root().items) {
    const auto width = widths.find(key->text);
    if (width == widths.end()) throw Error("the list of storages is damaged");
    storages.emplace(key->text, reader.take(multiply_add(reader.read<uint64_t>(), width->second)));
  }
  return TensorReader(storages, file.size()).read(description.root());
}

}  // namespace

TorchFile parse_torch_file(Bytes file) {
  const std::string_view start = ByteReader(file).text(std::min<size_t>(file.size(), 32));
  if (start.starts_with("PK")) return parse_archive(file);
  if (start.find(kOlderMagic) != std::string_view::npos) return parse_older_form(file);
  throw Error("this is not a file that torch.save wrote");
}

}  // namespace tokenmill
