#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quant/quant_scheme.h"

namespace tokenmill {

// One row, unpacked. The lists come sized for the scheme, and those that it lacks are empty.
struct QuantizedRow {
  QuantizedRow(const QuantScheme& scheme, int columns);

  bool has_finite_scales() const;

  std::vector<uint8_t> codes;        // For each column, in the matrix's own order.
  std::vector<float> scales;         // For each group, or for each super group if there are any.
  std::vector<float> minimums;       // Like `scales`.
  std::vector<uint8_t> zero_points;  // For each group.
  std::vector<int8_t> sub_scales;    // For each group.
  std::vector<int8_t> sub_minimums;  // For each group.
};

// Calibrated int8 inputs: x counts as (clamp(round(x / scale) + offset, -128, 127) - offset) *
// scale. The back end takes the offset back out, so a bias must not hold that correction.
struct StaticRounding {
  float scale = 1;
  int offset = 0;

  bool operator==(const StaticRounding&) const = default;
};

// What happens to a matrix's inputs after their norm, in this order. Adapters see none of it.
struct InputRule {
  std::vector<float> multipliers;  // For each column, or none.
  std::optional<StaticRounding> rounding;

  bool operator==(const InputRule&) const = default;
};

// A quantized matrix in someone else's memory, read a row at a time and only when it is needed.
struct QuantizedMatrix {
  QuantScheme scheme;
  int rows = 0;
  int columns = 0;
  std::string name;  // The file and the tensor, for errors.
  // Fills every list of the row. Several threads call it at once. It may throw Error.
  std::function<void(int row, QuantizedRow&)> read_row;
  // Each column's group, where groups are not runs of columns (activation order). Or none.
  std::vector<int32_t> column_groups;
  InputRule inputs;

  // Throws Error for groups or an input rule that cannot be run. Reads no row.
  void validate() const;
  // read_row, and Error if the row holds a NaN or an infinity.
  void read(int row, QuantizedRow& to) const;
  // The weights of one row, without the input rule.
  void decode(int row, std::span<float> to) const;
  // The columns, sorted by group. None if they are in that order already.
  std::vector<int32_t> columns_by_group() const;

  QuantizedMatrix slice(int first_row, int count) const;
};

// weight = scale * (value(code) - zero) + minimum
struct GroupLine {
  float scale;
  int zero;
  float minimum;
};

void decode_codes(const QuantScheme& scheme, GroupLine line, std::span<const uint8_t> codes,
                  float* to);

// The weights of a row whose groups are given as in QuantizedMatrix.
void decode_row(const QuantScheme& scheme, const QuantizedRow& row,
                std::span<const int32_t> column_groups, std::span<float> to);

}  // namespace tokenmill
