#include "quant/quant_scheme.h"

#include <limits>

#include "base/rounding.h"
#include "quant/float_types.h"

namespace tokenmill {

int QuantScheme::groups(int columns) const { return (columns - 1) / group + 1; }

int QuantScheme::scales(int columns) const {
  return super_group != 0 ? divide_up(columns, super_group) : groups(columns);
}

int QuantScheme::scale_bytes() const {
  if (scale_type == ScaleType::e8m0) return 1;
  return scale_type == ScaleType::f32 ? 4 : 2;
}

double QuantScheme::bits_per_weight(int columns) const {
  const int sub_scales = super_group != 0 ? groups(columns) : 0;
  int bytes = scales(columns) * scale_bytes() + sub_scales;
  if (offset == GroupOffset::minimum) bytes *= 2;
  if (offset == GroupOffset::zero_point) bytes += groups(columns);
  return bits + 8.0 * bytes / columns;
}

float QuantScheme::value_of(uint8_t code) const {
  switch (codes) {
    case CodeType::integer:
      break;
    case CodeType::iq4_nl:
      return kIq4NlValues[code & 15];
    case CodeType::e2m1:
      return kE2m1Halves[code & 15] / 2.0F;
    case CodeType::e4m3:
      return e4m3_to_float(code);
  }
  return code;
}

// Its fields, moved to their places in a float16, give a 256th of the value.
float e4m3_to_float(uint8_t code) {
  if ((code & 0x7F) == 0x7F) return std::numeric_limits<float>::quiet_NaN();
  return f16_to_float((code & 0x80) << 8 | (code & 0x7F) << 7) * 256;
}

}  // namespace tokenmill
