#include "checkpoint/quantized/row_major.h"

namespace tokenmill::quantized {

QuantizedMatrix read_by_rows(const StoredTensor& codes, int rows, QuantScheme coding, uint8_t flip,
                             const Grid& scales) {
  coding.group = scales.group();
  coding.scale_type = scales.type();
  const auto read_row = [data = codes.data, stride = codes.data.size() / rows, bits = coding.bits,
                         flip, scales](int row, QuantizedRow& to) {
    unpack_codes(&data[row * stride], bits, flip, to.codes);
    scales.read(row, to.scales);
  };
  return {.scheme = coding, .read_row = read_row};
}

}  // namespace tokenmill::quantized
