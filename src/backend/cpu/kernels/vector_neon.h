#pragma once

#include <arm_neon.h>

// The vector layer on NEON with the dot-product extension, and i8mm where the build enables it.
// vector_plain.h describes each operation.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kRegisters = 32;
// The instructions multiply signed bytes, so unsigned operands must stay below 128.
inline constexpr bool kFullRangeDot = false;
inline constexpr bool kHasPairDot = false;
inline constexpr bool kHasBf16Dot = false;
inline constexpr bool kHasLookup64 = false;

TOKENMILL_INLINE Floats load_first(const float* from, int count) {
  Floats value = {};
  for (int i = 0; i < count; ++i) value[i] = from[i];
  return value;
}
TOKENMILL_INLINE void store_first(float* to, Floats value, int count) {
  for (int i = 0; i < count; ++i) to[i] = value[i];
}

TOKENMILL_INLINE Floats load_f16(const std::byte* from) {
  return vcvt_f32_f16(load<float16x4_t>(from));
}
TOKENMILL_INLINE Floats load_e4m3_256ths(const std::byte* from) {
  const int16x4_t codes = vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(from))));
  return vcvt_f32_f16(vreinterpret_f16_s16(vbic_s16(vshl_n_s16(codes, 7), vdup_n_s16(0x4000))));
}
TOKENMILL_INLINE void store_f16(std::byte* to, Floats value) { store(to, vcvt_f16_f32(value)); }
TOKENMILL_INLINE void store_bf16(std::byte* to, Floats value) {
  store(to, vmovn_u32(round_to_bf16(value)));
}

TOKENMILL_INLINE Ints load_u8(const std::byte* from) {
  const uint8x8_t bytes = vcreate_u8(load<uint32_t>(from));
  return bits_as<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(bytes))));
}
TOKENMILL_INLINE Ints load_u16(const std::byte* from) {
  return bits_as<Ints>(vmovl_u16(load<uint16x4_t>(from)));
}
TOKENMILL_INLINE Bytes pack_bytes(const Ints (&parts)[4]) {
  const auto halves = [&](int i) {
    return bits_as<Bytes>(
        vuzp1q_u16(bits_as<uint16x8_t>(parts[i]), bits_as<uint16x8_t>(parts[i + 1])));
  };
  return vuzp1q_u8(halves(0), halves(2));
}
TOKENMILL_INLINE void store_low_bytes(void* to, Ints value) {
  store(to, bits_as<Words>(pack_bytes({value, value, value, value}))[0]);
}

TOKENMILL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
TOKENMILL_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
TOKENMILL_INLINE Floats min(Floats a, Floats b) { return vminq_f32(a, b); }
TOKENMILL_INLINE Ints max(Ints a, Ints b) { return vmaxq_s32(a, b); }
TOKENMILL_INLINE Ints nearest(Floats value) { return vcvtnq_s32_f32(value); }
TOKENMILL_INLINE Floats floor(Floats value) { return vrndmq_f32(value); }

template <int Distance>
TOKENMILL_INLINE Floats swap_lanes(Floats value) {
  return Distance == 2 ? vextq_f32(value, value, 2) : vrev64q_f32(value);
}

TOKENMILL_INLINE Ints dot_signed_bytes(Ints sum, Bytes weights, Bytes inputs) {
  return vdotq_s32(sum, bits_as<int8x16_t>(weights), bits_as<int8x16_t>(inputs));
}
TOKENMILL_INLINE Ints dot_bytes(Ints sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  return dot_signed_bytes(sum, unsigned_bytes, signed_bytes);
}
TOKENMILL_INLINE Bytes lookup16(Bytes table, Bytes indices) { return vqtbl1q_u8(table, indices); }

// Named only in branches that this instruction set discards.
Shorts dot_byte_pairs(Shorts sum, Bytes unsigned_bytes, Bytes signed_bytes);
Ints widen_pairs(Shorts pairs);
Floats dot_bf16(Floats sum, Words a, Words b);
Bytes lookup64(Bytes table, Bytes indices);

#ifdef __ARM_FEATURE_MATMUL_INT8
#define TOKENMILL_HAS_MATRIX_DOT

// Converts two rows of four sums to the two 2x2 blocks that dot_byte_matrices adds to, or back.
TOKENMILL_INLINE void swap_quarters(Ints& first, Ints& second) {
  const auto upper = bits_as<int64x2_t>(first);
  const auto lower = bits_as<int64x2_t>(second);
  first = bits_as<Ints>(vzip1q_s64(upper, lower));
  second = bits_as<Ints>(vzip2q_s64(upper, lower));
}

// Two steps for two rows, in half the instructions. Each row has eight inputs.
TOKENMILL_INLINE void dot_byte_matrices(Ints& first, Ints& second, Bytes step, Bytes next_step,
                                        const void* row, const void* next_row) {
  const int8x16_t inputs = vcombine_s8(load<int8x8_t>(row), load<int8x8_t>(next_row));
  const auto early = bits_as<Ints>(step);
  const auto late = bits_as<Ints>(next_step);
  first = vmmlaq_s32(first, inputs, bits_as<int8x16_t>(vzip1q_s32(early, late)));
  second = vmmlaq_s32(second, inputs, bits_as<int8x16_t>(vzip2q_s32(early, late)));
}
#endif

}  // namespace tokenmill::cpu::TOKENMILL_ISA
