// Turns a panel's compact scales into the floats that its tiles read. So a new scheme of scales
// needs no new tile.

#include "backend/cpu/kernels/linear_tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

TOKENMILL_INLINE Floats load_scales(ScaleType type, const std::byte* list, size_t first) {
  if (type == ScaleType::f16) return load_f16(list + 2 * first);
  if (type == ScaleType::f32) return load(list + 4 * first);
  if (type == ScaleType::bf16) return bits_as<Floats>(bits_as<Words>(load_u16(list + 2 * first)) << 16);
  return from_exponent(load_u8(list + first));
}

// What one unit of a decoded code is worth.
float unit_of(CodeType type) {
  if (type == CodeType::e2m1) return 0.5F;
  return type == CodeType::e4m3 ? 256 : 1;
}

// A part is a block or half of one. The expanded lists have an entry for each.
struct Expansion {
  int parts;
  int parts_per_group;
  float* scales;
  float* offsets;
};

template <bool HasSuperGroups, GroupOffset Offset>
void expand(const Panel& panel, const Expansion to, Stream stream) {
  const QuantScheme scheme = panel.format->scheme;
  const ScaleLists lists = panel.format->lists;
  const std::byte* const from = panel.scales;
  const int parts_per_scale =
      to.parts_per_group * (HasSuperGroups ? scheme.super_group / scheme.group : 1);
  const float unit = unit_of(scheme.codes);
  const int center = 1 << (scheme.bits - 1);
  const Floats shift = splat(static_cast<float>(center - scheme.zero));
  const auto bytes_at = [from](size_t list, size_t first, int less) {
    return to_floats(load_u8(from + list + first) - less);
  };
  size_t group = 0;
  for (size_t top = 0, part = 0; part < static_cast<size_t>(to.parts); top += kPanelOutputs) {
    stream.advance();
    Floats top_scales[kColumns];
    Floats top_minimums[kColumns] = {};
    for_each_in_tile<1>([&](int, int column) {
      const size_t first = top + column * kLanes;
      top_scales[column] = load_scales(scheme.scale_type, from, first) * unit;
      if constexpr (Offset == GroupOffset::minimum) {
        top_minimums[column] = load_scales(scheme.scale_type, from + lists.minimums, first);
      }
    });
    const size_t top_end = min(to.parts, part + parts_per_scale);
    for (; part < top_end; group += kPanelOutputs) {
      Floats scales[kColumns];
      Floats offsets[kColumns];
      for_each_in_tile<1>([&](int, int column) {
        const size_t first = group + column * kLanes;
        scales[column] = top_scales[column];
        Floats minimums = top_minimums[column];
        if constexpr (HasSuperGroups) {
          scales[column] *= bytes_at(lists.sub_scales, first, 128);
          if (Offset == GroupOffset::minimum) minimums *= bytes_at(lists.sub_minimums, first, 128);
        }
        offsets[column] = multiply_add(
            scales[column],
            Offset == GroupOffset::zero_point ? -bytes_at(lists.zero_points, first, center) : shift,
            minimums);
      });
      const size_t group_end = min(to.parts, part + to.parts_per_group);
      do {
        for_each_in_tile<1>([&](int, int column) {
          const size_t first = part * kPanelOutputs + column * kLanes;
          store(to.scales + first, scales[column]);
          if (to.offsets != nullptr) store(to.offsets + first, offsets[column]);
        });
      } while (++part < group_end);
    }
  }
}

template <bool HasSuperGroups>
void expand(const Panel& panel, const Expansion& to, Stream stream) {
  switch (panel.format->scheme.offset) {
    case GroupOffset::none:
      return expand<HasSuperGroups, GroupOffset::none>(panel, to, stream);
    case GroupOffset::zero_point:
      return expand<HasSuperGroups, GroupOffset::zero_point>(panel, to, stream);
    case GroupOffset::minimum:
      return expand<HasSuperGroups, GroupOffset::minimum>(panel, to, stream);
  }
}

}  // namespace

void expand_scales(const PanelProduct& product, TileWeights& weights, const std::byte* ahead) {
  const Panel& panel = product.panel;
  const PanelFormat& format = *panel.format;
  const QuantScheme& scheme = format.scheme;
  const int inputs = panel.blocks * kBlockValues;
  const int part_inputs = format.halves ? kBlockValues / 2 : kBlockValues;
  const int parts = inputs / part_inputs;
  auto* const scales = reinterpret_cast<float*>(product.unpacked + size_t{1} * inputs * kPanelOutputs);
  const Expansion to = {.parts = parts,
                        .parts_per_group = scheme.group / part_inputs,
                        .scales = scales,
                        .offsets = format.has_offsets ? scales + parts * kPanelOutputs : nullptr};
  const int scale_inputs = scheme.super_group != 0 ? scheme.super_group : scheme.group;
  const Stream stream = {ahead, static_cast<size_t>(panel.codes - panel.scales) /
                                    ((inputs + scale_inputs - 1) / scale_inputs)};
  (scheme.super_group != 0 ? expand<true>(panel, to, stream) : expand<false>(panel, to, stream));
  weights.expanded_scales = to.scales;
  weights.expanded_offsets = to.offsets;
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
