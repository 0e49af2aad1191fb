#pragma once

#include "backend/cpu/kernels/tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {

// For a vector of outputs: weight = scale * code + offset, with codes counted from their middle.
struct GroupLines {
  Floats scale;
  Floats offset;
};

// Works out a panel's lines from its compact lists. `first` counts a list's entries.
template <bool HasSuperGroups, GroupOffset Offset>
class ScaleReader {
 public:
  TOKENMILL_INLINE explicit ScaleReader(const Panel& panel)
      : from_(panel.scales),
        lists_(panel.format->lists),
        type_(panel.format->scheme.scale_type),
        center_(1 << (panel.format->scheme.bits - 1)),
        shift_(splat(static_cast<float>(center_ - panel.format->scheme.zero))) {}

  // The scales and minimums as stored: those of a super group, if there are any.
  TOKENMILL_INLINE GroupLines top(size_t first) const {
    return {floats_at(0, first),
            Offset == GroupOffset::minimum ? floats_at(lists_.minimums, first) : Floats{}};
  }

  TOKENMILL_INLINE GroupLines group(GroupLines lines, size_t first) const {
    if constexpr (HasSuperGroups) {
      lines.scale *= bytes_at(lists_.sub_scales, first, 128);
      if (Offset == GroupOffset::minimum) lines.offset *= bytes_at(lists_.sub_minimums, first, 128);
    }
    const Floats shift =
        Offset == GroupOffset::zero_point ? -bytes_at(lists_.zero_points, first, center_) : shift_;
    return {lines.scale, multiply_add(lines.scale, shift, lines.offset)};
  }

 private:
  TOKENMILL_INLINE Floats floats_at(size_t list, size_t first) const {
    const std::byte* start = from_ + list;
    if (type_ == ScaleType::f16) [[likely]] {
      return load_f16(start + 2 * first);
    }
    if (type_ == ScaleType::f32) return load(start + 4 * first);
    if (type_ == ScaleType::e8m0) return from_exponent(load_u8(start + first));
    return bits_as<Floats>(bits_as<Words>(load_u16(start + 2 * first)) << 16);
  }

  TOKENMILL_INLINE Floats bytes_at(size_t list, size_t first, int less) const {
    return to_floats(load_u8(from_ + list + first) - less);
  }

  const std::byte* from_;
  ScaleLists lists_;
  ScaleType type_;
  int center_;
  Floats shift_;
};

}  // namespace tokenmill::cpu::TOKENMILL_ISA
