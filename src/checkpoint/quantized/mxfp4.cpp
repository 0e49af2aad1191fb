#include <fmt/format.h>

#include <utility>
#include <vector>

#include "base/error.h"
#include "checkpoint/quantized/readers.h"
#include "checkpoint/quantized/row_major.h"

// A layer's experts, stacked: NAME_blocks is [experts][outputs][inputs / 32][16 bytes], and
// NAME_scales has a byte for each block. compressed-tensors has its own layout for MXFP4.
namespace tokenmill::quantized {
namespace {

constexpr int kGroup = kMxfp4Scheme.group;

void lower_stack(TensorMap& tensors, const std::string& name) {
  const StoredTensor codes = *take_if_present(tensors, name + "_blocks");
  StoredTensor stored_scales = take(tensors, name + "_scales", codes);
  expect_dtype(codes, {"U8"});
  expect_dtype(stored_scales, {"U8", "F8_E8M0"});
  const std::vector<uint64_t> shape = stored_scales.shape;
  std::vector<uint64_t> codes_shape = shape;
  codes_shape.push_back(kGroup / 2);
  if (shape.size() != 3 || codes.shape != codes_shape) {
    throw Error("{} has shape [{}], which does not fit scales of shape [{}]", codes.where(),
                fmt::join(codes.shape, ", "), fmt::join(shape, ", "));
  }
  stored_scales.shape = {shape[0] * shape[1], shape[2]};
  const Extent blocks = extent_of(stored_scales);
  const Extent extent{blocks.rows, blocks.columns * kGroup};
  const Grid scales(stored_scales, extent, {1, kGroup});

  TensorMap lowered;
  add_weight(lowered, name, codes, extent,
             [=] { return read_by_rows(codes, extent.rows, kMxfp4Scheme, 0, scales); });
  StoredTensor& stack = lowered.begin()->second;
  stack.shape = {shape[0], shape[1], shape[2] * kGroup};
  if (!tensors.emplace(name, std::move(stack)).second) {
    throw Error("{} repeats {}", codes.where(), name);
  }
}

}  // namespace

std::optional<SavedFormat> detect_mxfp4(const ModelSettings& model) {
  if (model.method != "mxfp4") return std::nullopt;
  SavedFormat format{.variant = "experts only"};
  format.lower = [](TensorMap& tensors) {
    for (const std::string& name : layers_with(tensors, "_blocks")) lower_stack(tensors, name);
  };
  format.scheme_of = [](const std::string& module, int /*inputs*/) -> std::optional<QuantScheme> {
    if (module.find(".experts.") == std::string::npos) return std::nullopt;
    return kMxfp4Scheme;
  };
  return format;
}

}  // namespace tokenmill::quantized
