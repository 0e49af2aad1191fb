#include "checkpoint/quantized/column_major.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"

namespace tokenmill::quantized {
namespace {

constexpr int kStripeWords = 16;  // One cache line.

int group_width(int group_size, int inputs) {
  return group_size > 0 ? std::min(group_size, inputs) : inputs;
}

}  // namespace

WordColumns::WordColumns(StoredTensor words)
    : words_(std::move(words)),
      extent_(extent_of(words_)),
      columns_(std::make_unique_for_overwrite<uint32_t[]>(words_.data.size() / sizeof(uint32_t))),
      stripes_(divide_up(extent_.columns, kStripeWords)) {}

std::span<const uint32_t> WordColumns::column(int index) {
  const int stripe = index / kStripeWords;
  std::call_once(stripes_[stripe], [&] { transpose_stripe(stripe); });
  const size_t rows = extent_.rows;
  return {&columns_[index * rows], rows};
}

void WordColumns::transpose_stripe(int stripe) {
  const size_t rows = extent_.rows;
  const size_t columns = extent_.columns;
  const size_t first = static_cast<size_t>(stripe) * kStripeWords;
  const size_t end = std::min(first + kStripeWords, columns);
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = first; column < end; ++column) {
      columns_[column * rows + row] = element<uint32_t>(words_, row * columns + column);
    }
  }
}

OutputGroups::OutputGroups(TensorMap& tensors, const std::string& layer, const StoredTensor& codes,
                           Extent weights, const Packing& packing)
    : scales_(take(tensors, layer + ".scales", codes)),
      zeros_(take(tensors, layer + ".qzeros", codes)),
      weights_(weights),
      packing_(packing) {
  const int groups = divide_up(weights.columns, group_width(packing.group_size, weights.columns));
  scale_type_of(scales_);
  expect_shape(scales_, {groups, weights.rows});
  expect_dtype(zeros_, {"I32"});
  expect_shape(zeros_, {groups, divide_up(weights.rows, 32 / packing.bits)});
}

QuantScheme OutputGroups::scheme() const {
  const uint32_t mask = (1U << packing_.bits) - 1;
  const uint32_t first = zeros_at(0) & mask;
  const uint32_t repeated = first * (UINT32_MAX / mask);
  const size_t words = zeros_.data.size() / sizeof(uint32_t);
  size_t same = 0;
  while (same < words && zeros_at(same) == repeated) ++same;
  QuantScheme scheme =
      usual_scheme(packing_.bits, packing_.group_size, weights_.columns, same == words);
  if (same == words) scheme.zero = static_cast<int>(first);
  scheme.scale_type = scale_type_of(scales_);
  return scheme;
}

void OutputGroups::read(int output, QuantizedRow& to) const {
  const FloatMatrix scales{*scales_.type, static_cast<int>(to.scales.size()), weights_.rows,
                           scales_.data.data()};
  scales.transposed().decode(output, 0, to.scales);
  expect_finite(scales_, to.scales);
  const int fields = 32 / packing_.bits;
  const int field =
      packing_.field_order.empty() ? output % fields : packing_.field_order[output % fields];
  for (size_t group = 0; group < to.zero_points.size(); ++group) {
    const uint32_t word = zeros_at(group * zeros_.shape[1] + output / fields);
    to.zero_points[group] = (word >> (field * packing_.bits)) & ((1U << packing_.bits) - 1);
  }
}

QuantScheme usual_scheme(int bits, int group_size, int inputs, bool symmetric) {
  return {.bits = bits,
          .zero = symmetric ? 1 << (bits - 1) : 0,
          .group = group_width(group_size, inputs),
          .scale_type = ScaleType::f16,
          .offset = symmetric ? GroupOffset::none : GroupOffset::zero_point};
}

}  // namespace tokenmill::quantized
