#include "server/triton/tensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/json.h"

namespace tokenmill::triton {
namespace {

constexpr size_t kMostDimensions = 8;
constexpr size_t kMostElements = size_t{1} << 16;

// Stops growing at a count that no request can hold.
int64_t count_elements(const Tensor& tensor) {
  constexpr int64_t kTooMany = INT32_MAX;
  const std::vector<int64_t>& shape = tensor.shape;
  if (shape.size() > kMostDimensions || std::ranges::any_of(shape, [](auto n) { return n < 0; })) {
    throw InvalidRequest(tensor.name, "The input '{}' has an impossible shape.", tensor.name);
  }
  int64_t count = 1;
  for (const int64_t length : shape) count = std::min(count * std::min(length, kTooMany), kTooMany);
  return count;
}

void append_values(Tensor& tensor, const Field& values) {
  if (values.is_list()) {
    for (size_t i = 0; i < values.size(); ++i) append_values(tensor, values.item(i));
    return;
  }
  ++tensor.shape.front();
  if (tensor.datatype == "BOOL") return tensor.data.push_back(values.as<bool>() ? 1 : 0);
  const bool is_json = values.json().is_object() && tensor.name != "text_input";
  append_bytes_element(tensor.data, is_json ? dump_json(values.json()) : values.as<std::string>());
}

template <class Number>
Json numbers_of(const Tensor& tensor) {
  std::vector<Number> numbers(tensor.data.size() / sizeof(Number));
  std::memcpy(numbers.data(), tensor.data.data(), tensor.data.size());
  return numbers;
}

template <class Number>
Tensor make_numbers(std::string name, const char* datatype, const std::vector<Number>& elements) {
  return {std::move(name),
          datatype,
          {std::ssize(elements)},
          {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Number)}};
}

}  // namespace

const TensorSpec* find_input(std::string_view name) {
  const auto* spec = std::ranges::find(kInputs, name, &TensorSpec::name);
  return spec == kInputs.end() ? nullptr : spec;
}

void check_input(const Tensor& tensor, const TensorSpec& spec) {
  const std::string& name = tensor.name;
  if (tensor.datatype != spec.datatype) {
    throw InvalidRequest(name, "The input '{}' must have the datatype {}, not '{:.20}'.", name,
                         spec.datatype, tensor.datatype);
  }
  const int64_t count = count_elements(tensor);
  if (spec.length >= 0 && count != spec.length) {
    throw InvalidRequest(name, "The input '{}' must have the shape [{}], not [{}].", name,
                         spec.length, fmt::join(tensor.shape, ","));
  }
  const size_t held = spec.datatype == "BOOL" ? tensor.data.size() : bytes_elements(tensor).size();
  if (std::cmp_not_equal(held, count)) {
    throw InvalidRequest(name, "The input '{}' has the shape [{}], but holds {} elements.", name,
                         fmt::join(tensor.shape, ","), held);
  }
}

std::vector<std::string_view> bytes_elements(const Tensor& tensor) {
  std::vector<std::string_view> elements;
  for (std::string_view rest = tensor.data; !rest.empty();) {
    uint32_t length = 0;
    std::memcpy(&length, rest.data(), std::min(rest.size(), sizeof length));
    if (rest.size() < sizeof length + size_t{length}) {
      throw InvalidRequest(tensor.name,
                           "The input '{}' is cut short: each BYTES element is a 4-byte "
                           "little-endian length, and then that many bytes.",
                           tensor.name);
    }
    if (elements.size() == kMostElements) {
      throw InvalidRequest(tensor.name, "'{}' has over {} elements.", tensor.name, kMostElements);
    }
    elements.push_back(rest.substr(sizeof length, length));
    rest.remove_prefix(sizeof length + length);
  }
  return elements;
}

Tensor tensor_from_json(const TensorSpec& spec, const Field& values) {
  Tensor tensor{std::string(spec.name), std::string(spec.datatype), {0}};
  append_values(tensor, values);
  return tensor;
}

Json tensor_to_json(const Tensor& tensor) {
  if (tensor.datatype == "FP32") return numbers_of<float>(tensor);
  if (tensor.datatype == "UINT32") return numbers_of<uint32_t>(tensor);
  return bytes_elements(tensor);
}

Tensor make_output(std::string name, const std::vector<std::string>& elements) {
  Tensor tensor{std::move(name), "BYTES", {std::ssize(elements)}};
  for (const std::string& element : elements) append_bytes_element(tensor.data, element);
  return tensor;
}

Tensor make_output(std::string name, const std::vector<float>& elements) {
  return make_numbers(std::move(name), "FP32", elements);
}

Tensor make_output(std::string name, const std::vector<uint32_t>& elements) {
  return make_numbers(std::move(name), "UINT32", elements);
}

}  // namespace tokenmill::triton
