#include "quant/quantized_matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace tokenmill {
namespace {

// The back ends scale half a block apart for these codes only.
int group_multiple(const QuantScheme& scheme) {
  const bool has_halves =
      scheme.codes == CodeType::e4m3 || (scheme.codes == CodeType::integer && scheme.bits != 5);
  return has_halves ? 16 : 32;
}

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

void check_scheme(const QuantScheme& scheme) {
  if (scheme.codes == CodeType::integer) {
    check((scheme.bits >= 4 && scheme.bits <= 6) || scheme.bits == 8, "codes of 4, 5, 6 or 8 bits");
  } else {
    check(scheme.bits == (scheme.codes == CodeType::e4m3 ? 8 : 4) && scheme.zero == 0 &&
              scheme.offset == GroupOffset::none,
          "the width of the code type, and no offset");
  }
  check(scheme.super_group % scheme.group == 0, "super groups of whole groups");
  check(scheme.offset != GroupOffset::minimum || scheme.scale_type != ScaleType::e8m0,
        "a type that can hold minimums");
}

// Sorted by group, the columns must form the runs that they would without activation order.
bool has_whole_groups(const QuantizedMatrix& matrix) {
  if (std::ssize(matrix.column_groups) != matrix.columns) return false;
  std::vector<int32_t> sorted = matrix.column_groups;
  std::ranges::sort(sorted);
  for (int i = 0; i < matrix.columns; ++i) {
    if (sorted[i] != i / matrix.scheme.group) return false;
  }
  return true;
}

}  // namespace

QuantizedRow::QuantizedRow(const QuantScheme& scheme, int columns)
    : codes(columns), scales(scheme.scales(columns)) {
  if (scheme.super_group != 0) sub_scales.resize(scheme.groups(columns));
  if (scheme.offset == GroupOffset::zero_point) zero_points.resize(scheme.groups(columns));
  if (scheme.offset != GroupOffset::minimum) return;
  minimums.resize(scales.size());
  sub_minimums.resize(sub_scales.size());
}

bool QuantizedRow::has_finite_scales() const { return all_finite(scales) && all_finite(minimums); }

void QuantizedMatrix::validate() const {
  const int multiple = group_multiple(scheme);
  if (scheme.group <= 0 || (scheme.group < columns && scheme.group % multiple != 0)) {
    throw Error("{} has groups of {} weights, but only multiples of {} are supported", name,
                scheme.group, multiple);
  }
  check_scheme(scheme);
  if (!column_groups.empty() && !has_whole_groups(*this)) {
    throw Error("{} has group indices that do not put {} columns in each group", name,
                scheme.group);
  }
  check(inputs.multipliers.empty() || std::ssize(inputs.multipliers) == columns,
        "a multiplier for each input");
  if (!all_finite(inputs.multipliers)) {
    throw Error("{} has an input multiplier that is NaN or infinite", name);
  }
  if (!inputs.rounding) return;
  const auto [scale, offset] = *inputs.rounding;
  if (!std::isnormal(scale) || scale < 0) {
    throw Error("{} has the input scale {}, which is not a positive number", name, scale);
  }
  if (offset < -128 || offset > 127) {
    throw Error("{} has the input offset {}, which is not an int8", name, offset);
  }
}

void QuantizedMatrix::read(int row, QuantizedRow& to) const {
  read_row(row, to);
  if (!to.has_finite_scales()) {
    throw Error("{} has a scale that is NaN or infinite", name);
  }
  if (scheme.codes != CodeType::e4m3) return;
  uint8_t largest = 0;
  for (const uint8_t code : to.codes) largest = std::max<uint8_t>(largest, code & 0x7F);
  if (largest == 0x7F) throw Error("{} has a weight that is NaN", name);
}

void QuantizedMatrix::decode(int row, std::span<float> to) const {
  QuantizedRow unpacked(scheme, columns);
  read(row, unpacked);
  decode_row(scheme, unpacked, column_groups, to);
}

std::vector<int32_t> QuantizedMatrix::columns_by_group() const {
  if (std::ranges::is_sorted(column_groups)) return {};
  std::vector<int32_t> order(columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int32_t column) { return std::pair(column_groups[column], column); });
  return order;
}

QuantizedMatrix QuantizedMatrix::slice(int first_row, int count) const {
  check(first_row >= 0 && count >= 0 && first_row + count <= rows, "rows that exist");
  QuantizedMatrix part = *this;
  part.rows = count;
  part.read_row = [whole = read_row, first_row](int row, QuantizedRow& to) {
    whole(first_row + row, to);
  };
  return part;
}

void decode_codes(const QuantScheme& scheme, GroupLine line, std::span<const uint8_t> codes,
                  float* to) {
  if (scheme.codes == CodeType::integer) {
    for (const uint8_t code : codes) *to++ = line.scale * (code - line.zero) + line.minimum;
  } else {
    for (const uint8_t code : codes) *to++ = line.scale * scheme.value_of(code);
  }
}

void decode_row(const QuantScheme& scheme, const QuantizedRow& row,
                std::span<const int32_t> column_groups, std::span<float> to) {
  check(to.size() == row.codes.size(), "room for one row");
  const auto decode_run = [&](int group, size_t first, size_t end) {
    const int top = scheme.super_group != 0 ? group * scheme.group / scheme.super_group : group;
    const auto times = [&](const std::vector<float>& tops, const std::vector<int8_t>& subs) {
      return subs.empty() ? tops[top] : tops[top] * subs[group];
    };
    const GroupLine line = {
        .scale = times(row.scales, row.sub_scales),
        .zero = row.zero_points.empty() ? scheme.zero : row.zero_points[group],
        .minimum = row.minimums.empty() ? 0 : times(row.minimums, row.sub_minimums)};
    decode_codes(scheme, line, std::span(row.codes).subspan(first, end - first), &to[first]);
  };
  if (!column_groups.empty()) {
    for (size_t i = 0; i < to.size(); ++i) decode_run(column_groups[i], i, i + 1);
    return;
  }
  int group = 0;
  for (size_t first = 0; first < to.size(); first += scheme.group) {
    decode_run(group++, first, std::min(to.size(), first + scheme.group));
  }
}

}  // namespace tokenmill
