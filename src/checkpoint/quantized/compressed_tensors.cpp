#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/rounding.h"
#include "checkpoint/quantized/compressed_settings.h"
#include "checkpoint/quantized/readers.h"
#include "checkpoint/quantized/row_major.h"

// What llmcompressor writes. Integer codes are signed: one to a byte in NAME.weight, or raised by
// half their range and packed into words in NAME.weight_packed.
namespace tokenmill::quantized {
namespace {

constexpr std::array kCompanions = {".weight_scale", ".weight_zero_point", ".weight_g_idx",
                                    ".weight_shape", ".input_scale",       ".input_zero_point"};

QuantScheme coding_of(const CompressedGroup& group) {
  if (group.is_float) return group.bits == 4 ? kMxfp4Scheme : kFp8Coding;
  return {.bits = group.bits,
          .zero = group.symmetric ? 1 << (group.bits - 1) : 0,
          .offset = group.symmetric ? GroupOffset::none : GroupOffset::zero_point};
}

// The tensors of one layer, with their types and shapes checked.
class Layer {
 public:
  Layer(TensorMap& tensors, const std::string& name, const StoredTensor& stored_scales,
        const CompressedGroup& group)
      : coding_(coding_of(group)),
        is_packed_(tensors.contains(name + ".weight_packed")),
        codes_(take(tensors, name + (is_packed_ ? ".weight_packed" : ".weight"), stored_scales)),
        extent_(check_codes(tensors, name)),
        block_{group.block.rows > 0 ? group.block.rows : extent_.rows,
               group.block.columns > 0 ? group.block.columns : extent_.columns},
        scales_(stored_scales, extent_, block_),
        indices_(take_if_present(tensors, name + ".weight_g_idx")) {
    coding_.scale_type = scales_.type();
    if (indices_) {
      expect_dtype(*indices_, {"I32"});
      expect_shape(*indices_, {extent_.columns});
    }
    if (!group.symmetric) check_zeros(take(tensors, name + ".weight_zero_point", codes_));
    if (group.has_static_inputs) rounding_ = read_rounding(tensors, name);
  }

  const StoredTensor& codes() const { return codes_; }
  Extent extent() const { return extent_; }

  QuantizedMatrix read() const {
    const bool is_signed = !is_packed_ && coding_.codes == CodeType::integer;
    QuantScheme stored = coding_;
    if (is_signed) stored.bits = 8;
    QuantizedMatrix matrix =
        read_by_rows(codes_, extent_.rows, stored, is_signed ? 0x80 : 0, scales_);
    matrix.scheme.bits = coding_.bits;
    matrix.read_row = [layer = *this, narrows = stored.bits != coding_.bits,
                       read_codes = matrix.read_row](int row, QuantizedRow& to) {
      read_codes(row, to);
      if (narrows) narrow_to_4_bits(layer.codes_, to.codes);
      if (layer.zeros_) layer.read_zeros(row, to.zero_points);
    };
    matrix.column_groups = read_column_groups();
    matrix.inputs.rounding = rounding_;
    return matrix;
  }

 private:
  // From 8 bits with a zero of 128.
  static void narrow_to_4_bits(const StoredTensor& source, std::span<uint8_t> values) {
    uint8_t all_bits = 0;
    for (uint8_t& value : values) {
      value -= 128 - 8;
      all_bits |= value;
    }
    if (all_bits > 15) throw Error("{} has a value that does not fit 4 bits", source.where());
  }

  Extent check_codes(TensorMap& tensors, const std::string& name) const {
    const Extent stored = extent_of(codes_);
    if (coding_.codes == CodeType::e2m1) {
      expect_dtype(codes_, {"U8"});
      return {stored.rows, 2 * stored.columns};
    }
    if (coding_.codes == CodeType::e4m3 || !is_packed_) {
      expect_dtype(codes_, {coding_.codes == CodeType::e4m3 ? "F8_E4M3" : "I8"});
      return stored;
    }
    expect_dtype(codes_, {"I32"});
    const StoredTensor shape = take(tensors, name + ".weight_shape", codes_);
    const std::vector<float> sizes = read_numbers(shape, 2);
    const int fields = 32 / coding_.bits;
    if (sizes[0] != stored.rows || std::ceil(sizes[1] / fields) != stored.columns) {
      throw Error("{} says [{}], which does not fit {} words of {}-bit codes in each of {} rows",
                  shape.where(), fmt::join(sizes, ", "), stored.columns, coding_.bits, stored.rows);
    }
    return {stored.rows, static_cast<int>(sizes[1])};
  }

  // Packed zero points run along the outputs.
  void check_zeros(StoredTensor zeros) {
    expect_dtype(zeros, {"I8", "I32"});
    const int rows = divide_up(extent_.rows, block_.rows);
    const int groups = divide_up(extent_.columns, block_.columns);
    if (zeros.shape.size() < 2) zeros.shape.resize(2, 1);
    expect_shape(zeros, {zeros.dtype == "I8" ? rows : divide_up(rows, 32 / coding_.bits), groups});
    zeros_ = std::move(zeros);
  }

  void read_zeros(int row, std::span<uint8_t> to) const {
    const size_t line = row / block_.rows;
    if (zeros_->dtype == "I8") {
      unpack_codes(&zeros_->data[line * to.size()], 8, 0x80, to);
      if (coding_.bits == 4) narrow_to_4_bits(*zeros_, to);
      return;
    }
    const int fields = 32 / coding_.bits;
    for (size_t group = 0; group < to.size(); ++group) {
      const auto word = element<uint32_t>(*zeros_, line / fields * to.size() + group);
      to[group] = (word >> (line % fields * coding_.bits)) & ((1U << coding_.bits) - 1);
    }
  }

  StaticRounding read_rounding(TensorMap& tensors, const std::string& name) const {
    StaticRounding rounding{read_numbers(take(tensors, name + ".input_scale", codes_), 1).front()};
    if (const auto offset = take_if_present(tensors, name + ".input_zero_point")) {
      expect_dtype(*offset, {"I8"});
      rounding.offset = static_cast<int>(read_numbers(*offset, 1).front());
    }
    return rounding;
  }

  // A layer that was never reordered keeps -1 for every column.
  std::vector<int32_t> read_column_groups() const {
    std::vector<int32_t> groups(indices_ ? extent_.columns : 0);
    for (size_t i = 0; i < groups.size(); ++i) groups[i] = element<int32_t>(*indices_, i);
    if (std::ranges::count(groups, -1) == std::ssize(groups)) groups.clear();
    return groups;
  }

  QuantScheme coding_;
  bool is_packed_;
  StoredTensor codes_;
  Extent extent_;
  Extent block_;
  Grid scales_;
  std::optional<StoredTensor> indices_;
  std::optional<StoredTensor> zeros_;
  std::optional<StaticRounding> rounding_;
};

void lower_layer(TensorMap& tensors, const std::string& name, const CompressedSettings& settings) {
  const StoredTensor scales = *take_if_present(tensors, name + ".weight_scale");
  // Transformers renames the modules of some models, so targets need not match the file's names.
  const CompressedGroup* group =
      settings.groups.size() == 1 ? &settings.groups.front() : settings.group_of(name);
  if (group == nullptr) {
    throw Error("{} belongs to none of the config_groups in config.json", scales.where());
  }
  const Layer layer(tensors, name, scales, *group);
  add_weight(tensors, name, layer.codes(), layer.extent(), [layer] { return layer.read(); });
}

void lower(TensorMap& tensors, const CompressedSettings& settings) {
  discard_cache_scales(tensors);
  for (const std::string& name : layers_with(tensors, ".weight_scale")) {
    if (!settings.is_dense) lower_layer(tensors, name, settings);
    for (const char* unused : kCompanions) tensors.erase(name + unused);
  }
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(".weight_packed")) throw Error("{} has no weight_scale", tensor.where());
  }
}

std::optional<QuantScheme> scheme_of(const CompressedSettings& settings, const std::string& module,
                                     int inputs) {
  const CompressedGroup* group = settings.group_of(module);
  if (group == nullptr || settings.is_dense) return std::nullopt;
  if (settings.ignore.match(module) != Targets::Match::none) return std::nullopt;
  QuantScheme scheme = coding_of(*group);
  scheme.group = group->block.columns > 0 ? std::min(group->block.columns, inputs) : inputs;
  if (scheme.codes != CodeType::e2m1) scheme.scale_type = ScaleType::bf16;
  return scheme;
}

std::string describe(const CompressedSettings& settings) {
  if (settings.is_dense) return "saved in floats";
  std::set<std::string> descriptions;
  for (const CompressedGroup& group : settings.groups) descriptions.insert(group.description);
  return fmt::format("{}", fmt::join(descriptions, "; "));
}

}  // namespace

std::optional<SavedFormat> detect_compressed_tensors(const ModelSettings& model) {
  if (model.method != "compressed-tensors" && model.method != "compressed_tensors") {
    return std::nullopt;
  }
  const auto settings = std::make_shared<const CompressedSettings>(*model.quantization);
  return SavedFormat{
      .variant = describe(*settings),
      .settings = dump_json(model.quantization->json()),
      .holds_floats = settings->is_dense,
      .lower = [settings](TensorMap& tensors) { lower(tensors, *settings); },
      .scheme_of = [settings](const std::string& module,
                              int inputs) { return scheme_of(*settings, module, inputs); }};
}

}  // namespace tokenmill::quantized
