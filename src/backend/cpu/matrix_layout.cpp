#include "backend/cpu/matrix_layout.h"

#include <utility>

#include "base/error.h"
#include "base/rounding.h"
#include "quant/int4.h"

namespace tokenmill::cpu {
namespace {

constexpr size_t kCacheLine = 64;
// Keeps long strands, whose sizes tend to be round, out of each other's sets in the caches.
constexpr size_t kStrandGap = 9 * kCacheLine;

// What encode_int8 makes.
constexpr QuantScheme kInt8Scheme = {.zero = 128, .scale_type = ScaleType::f16};

PanelCodes codes_of(WeightFormat format) {
  if (format == WeightFormat::mxfp6) return PanelCodes::mxfp6;
  if (format == WeightFormat::f16) return PanelCodes::f16;
  return format == WeightFormat::bf16 ? PanelCodes::bf16 : PanelCodes::f32;
}

PanelCodes codes_of(const QuantScheme& scheme) {
  const bool splits_blocks = scheme.group % kBlockValues != 0;
  if (scheme.codes == CodeType::e4m3) return PanelCodes::e4m3;
  if (scheme.codes != CodeType::integer) {
    check(!splits_blocks, "table codes in groups of whole blocks");
    return PanelCodes::nibble_table;
  }
  if (scheme.bits == 4) return PanelCodes::uint4;
  if (scheme.bits == 8) return PanelCodes::uint8;
  check(scheme.bits == 6 || !splits_blocks, "5-bit codes in groups of whole blocks");
  return scheme.bits == 6 ? PanelCodes::uint6 : PanelCodes::uint5;
}

PanelFormat format_of(const QuantScheme& scheme) {
  PanelFormat format{.codes = codes_of(scheme), .scheme = scheme};
  format.halves = scheme.group % kBlockValues != 0 || format.codes == PanelCodes::uint6 ||
                  format.codes == PanelCodes::e4m3;
  format.has_offsets = scheme.codes == CodeType::integer && (scheme.offset != GroupOffset::none ||
                                                             scheme.zero != 1 << (scheme.bits - 1));
  format.expands_scales = format.halves || format.has_offsets || scheme.group != kBlockValues ||
                          scheme.super_group != 0 || scheme.scale_type != ScaleType::f16 ||
                          scheme.codes == CodeType::e2m1;
  return format;
}

// Returns the bytes that all of a panel's lists take.
size_t place_lists(PanelFormat& format, int inputs, size_t slots) {
  const QuantScheme& scheme = format.scheme;
  const size_t top_bytes = slots * scheme.scales(inputs) * scheme.scale_bytes();
  const size_t group_bytes = slots * scheme.groups(inputs);
  const bool has_minimums = scheme.offset == GroupOffset::minimum;
  size_t end = top_bytes;
  const auto place = [&](bool exists, size_t bytes) {
    return exists ? std::exchange(end, end + bytes) : 0;
  };
  format.lists.minimums = place(has_minimums, top_bytes);
  format.lists.zero_points = place(scheme.offset == GroupOffset::zero_point, group_bytes);
  format.lists.sub_scales = place(scheme.super_group != 0, group_bytes);
  format.lists.sub_minimums = place(scheme.super_group != 0 && has_minimums, group_bytes);
  return end;
}

}  // namespace

std::optional<QuantScheme> packed_scheme(const MatrixSource& source, const MatrixPart& part) {
  if (!keeps_codes(source, part)) {
    if (source.format == WeightFormat::int4) return kInt4Scheme;
    return source.format == WeightFormat::int8 ? std::optional(kInt8Scheme) : std::nullopt;
  }
  QuantScheme scheme = part.quantized()->scheme;
  if (scheme.group >= part.columns()) {
    // A row's only group takes in its padding.
    scheme.group = round_up(part.columns(), kBlockValues);
    if (scheme.super_group != 0) scheme.super_group = scheme.group;
  }
  return scheme;
}

MatrixLayout::MatrixLayout(const MatrixSource& source, const KernelSet& kernels)
    : gated(source.gated),
      activation(source.activation),
      float_inputs(source.float_inputs),
      lanes(kernels.lanes),
      byte_center(kernels.byte_center),
      inputs(source.parts.at(0).columns()),
      outputs(source.stacked_outputs() / (gated ? 2 : 1)),
      blocks(divide_up(inputs, kBlockValues)),
      panels(divide_up(outputs, outputs_per_panel())) {
  if (const std::optional<QuantScheme> scheme = packed_scheme(source, source.parts[0])) {
    format = format_of(*scheme);
    code_bits = scheme->bits;
    scale_bytes = place_lists(format, blocks * kBlockValues, slots());
  } else {
    format.codes = codes_of(source.format);
    const bool is_mxfp6 = format.codes == PanelCodes::mxfp6;
    code_bits = is_mxfp6 ? 6 : format.codes == PanelCodes::f32 ? 32 : 16;
    scale_bytes = is_mxfp6 ? static_cast<size_t>(blocks) * slots() : 0;
  }
  scale_bytes = round_up(scale_bytes, kCacheLine);
  strands = code_bits < 8 ? code_bits : kStrands<8>;
  piece_bytes = slots() * kBlockValues * code_bits / 8 / strands;
  strand_bytes = round_up(piece_bytes * blocks * panels, kCacheLine);
  if (strand_bytes >= 100 * kStrandGap) strand_bytes += kStrandGap;
}

}  // namespace tokenmill::cpu
