#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/quant_scheme.h"

// How packed weights lie in memory: what the packer and the kernels agree on.
namespace tokenmill::cpu {

// `nibble_table` indexes one of the scheme's two tables.
enum class PanelCodes { f32, f16, bf16, e4m3, mxfp6, uint4, nibble_table, uint5, uint6, uint8 };

// Where a scheme's lists start, in bytes from the scales. Each is [scale or group][output].
struct ScaleLists {
  size_t minimums = 0;
  size_t zero_points = 0;
  size_t sub_scales = 0;  // These two have 128 added.
  size_t sub_minimums = 0;
};

struct PanelFormat {
  PanelCodes codes = PanelCodes::f32;
  // The rest is for codes that have a scheme: neither plain floats nor mxfp6.
  QuantScheme scheme;
  ScaleLists lists;
  bool halves = false;  // Each half of a block is scaled apart.
  // Integer kernels count codes from the middle of their range. This adds what that leaves out.
  bool has_offsets = false;
  // Unless a block has just one float16 scale, the scales are first expanded to floats.
  bool expands_scales = false;
};

// A core reads several runs of memory side by side much faster than one. So each block of codes is
// cut into equal pieces, and like pieces of all blocks of all panels form a strand.
template <int Bits>
inline constexpr int kStrands = Bits < 8 ? Bits : 4;

// A panel holds the weights of two vectors' worth of outputs. A step is the inputs that one lane
// takes in one instruction, and a block of codes is [step][output][inputs of the step].
struct Panel {
  const PanelFormat* format;
  const std::byte* scales;  // For mxfp6, a float's exponent: [block][output].
  size_t scale_bytes;       // The next panel's scales follow.
  const std::byte* codes;   // In the first strand.
  size_t strand_bytes;
  int blocks;  // Of kBlockValues inputs.
};

// A packed mxfp6 code c stands for kFp6Low[c & 15] + kFp6High[c >> 2] eighths. That covers every
// E2M3 value, and decodes with two 16-entry lookups where there is no 64-entry one.
inline constexpr int8_t kFp6Low[16] = {0, 1, 2, 3, 0, 1, 2, 3, 0, 2, 4, 6, 0, 4, 8, 12};
inline constexpr int8_t kFp6High[16] = {-15, 0, -30, -60, -11, 4,  -22, -44,
                                        -7,  8, 16,  32,  -3,  12, 24,  48};

// The float exponents of mxfp6 scales and of input scales stay this close to zero, so that an
// integer addition multiplies the two.
inline constexpr int kMaxScaleExponent = 62;

inline constexpr int kBlockSteps = 8;  // Of four one-byte inputs.

// An output's eight steps of n-bit codes fill n words, which are stored like steps. A field is
// the same bits of each byte of a word.
struct BitField {
  int word = 0;
  int shift = 0;      // Down from the stored bits to the code's.
  uint32_t mask = 0;  // Of the codes' bits. 0 for a field that is not used.
};

struct CodeFields {
  BitField of_step[kBlockSteps][3];
};

// Most steps take one field, and so a single instruction. The others collect the spare bits.
consteval CodeFields code_fields(int bits) {
  const auto field = [](int word, int stored_bit, int count, int code_bit) {
    return BitField{word, stored_bit - code_bit, (((1U << count) - 1) << code_bit) * 0x01010101};
  };
  CodeFields fields{};
  for (int step = 0; step < kBlockSteps; ++step) {
    BitField(&own)[3] = fields.of_step[step];
    if (bits == 4) {
      own[0] = field(step / 2, step % 2 * 4, 4, 0);
    } else if (bits == 6 && step % 4 == 3) {
      for (int i = 0; i < 3; ++i) own[i] = field(step / 4 * 3 + i, 6, 2, 2 * i);
    } else if (bits == 6) {
      own[0] = field(step - step / 4, 0, 6, 0);
    } else if (step < bits) {
      own[0] = field(step, 0, bits, 0);
    } else if (step < 7) {
      own[0] = field(2 * (step - 5), 5, 3, 0);
      own[1] = field(2 * (step - 5) + 1, 6, 2, 3);
    } else {
      own[0] = field(4, 5, 3, 0);
      own[1] = field(1, 5, 1, 3);
      own[2] = field(3, 5, 1, 4);
    }
  }
  return fields;
}

template <int Bits>
inline constexpr CodeFields kCodeFields = code_fields(Bits);

}  // namespace tokenmill::cpu
