// Turns a panel's compact scales into the floats that its tiles read. So a new scheme of scales
// needs no new tile.

#include "backend/cpu/kernels/linear_tiles.h"
#include "backend/cpu/kernels/scale_reader.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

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
void expand(const Panel& panel, const Expansion to) {
  const QuantScheme& scheme = panel.format->scheme;
  const ScaleReader<HasSuperGroups, Offset> reader(panel);
  const int parts_per_scale =
      to.parts_per_group * (HasSuperGroups ? scheme.super_group / scheme.group : 1);
  const float unit = unit_of(scheme.codes);
  size_t group = 0;
  for (size_t top = 0, part = 0; part < static_cast<size_t>(to.parts); top += kPanelOutputs) {
    GroupLines tops[kColumns] = {reader.top(top), reader.top(top + kLanes)};
    for_each_in_tile<1>([&](int, int column) { tops[column].scale *= unit; });
    const size_t top_end = min(to.parts, part + parts_per_scale);
    for (; part < top_end; group += kPanelOutputs) {
      const GroupLines lines[kColumns] = {reader.group(tops[0], group),
                                          reader.group(tops[1], group + kLanes)};
      const size_t group_end = min(to.parts, part + to.parts_per_group);
      do {
        for_each_in_tile<1>([&](int, int column) {
          const size_t first = part * kPanelOutputs + column * kLanes;
          store(to.scales + first, lines[column].scale);
          if (to.offsets != nullptr) store(to.offsets + first, lines[column].offset);
        });
      } while (++part < group_end);
    }
  }
}

template <bool HasSuperGroups>
void expand(const Panel& panel, const Expansion& to) {
  switch (panel.format->scheme.offset) {
    case GroupOffset::none:
      return expand<HasSuperGroups, GroupOffset::none>(panel, to);
    case GroupOffset::zero_point:
      return expand<HasSuperGroups, GroupOffset::zero_point>(panel, to);
    case GroupOffset::minimum:
      return expand<HasSuperGroups, GroupOffset::minimum>(panel, to);
  }
}

}  // namespace

void expand_scales(const PanelProduct& product, TileWeights& weights) {
  const Panel& panel = product.panel;
  const PanelFormat& format = *panel.format;
  const QuantScheme& scheme = format.scheme;
  const int inputs = panel.blocks * kBlockValues;
  const int part_inputs = format.halves ? kBlockValues / 2 : kBlockValues;
  const int parts = inputs / part_inputs;
  auto* const scales =
      reinterpret_cast<float*>(product.unpacked + size_t{1} * inputs * kPanelOutputs);
  const Expansion to = {.parts = parts,
                        .parts_per_group = scheme.group / part_inputs,
                        .scales = scales,
                        .offsets = format.has_offsets ? scales + parts * kPanelOutputs : nullptr};
  (scheme.super_group != 0 ? expand<true>(panel, to) : expand<false>(panel, to));
  weights.expanded_scales = to.scales;
  weights.expanded_offsets = to.offsets;
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
