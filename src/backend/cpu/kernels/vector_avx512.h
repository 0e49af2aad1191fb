#pragma once

#include <immintrin.h>

// The vector layer on AVX-512, with VNNI, VBMI and BF16 where the build enables them.
// vector_plain.h describes each operation.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kRegisters = 32;

template <class Vector>
TOKENMILL_INLINE __m512i raw(Vector value) {
  return bits_as<__m512i>(value);
}

TOKENMILL_INLINE Floats load_first(const float* from, int count) {
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
}
TOKENMILL_INLINE void store_first(float* to, Floats value, int count) {
  _mm512_mask_storeu_ps(to, (1U << count) - 1, value);
}

TOKENMILL_INLINE Floats load_f16(const std::byte* from) {
  return _mm512_cvtph_ps(load<__m256i>(from));
}
TOKENMILL_INLINE Floats load_e4m3_256ths(const std::byte* from) {
  const __m256i halves = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load<__m128i>(from)), 7);
  return _mm512_cvtph_ps(_mm256_andnot_si256(_mm256_set1_epi16(0x4000), halves));
}
TOKENMILL_INLINE void store_f16(std::byte* to, Floats value) {
  store(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

TOKENMILL_INLINE Ints load_u8(const std::byte* from) {
  return bits_as<Ints>(_mm512_cvtepu8_epi32(load<__m128i>(from)));
}
TOKENMILL_INLINE Ints load_u16(const std::byte* from) {
  return bits_as<Ints>(_mm512_cvtepu16_epi32(load<__m256i>(from)));
}
TOKENMILL_INLINE void store_low_bytes(void* to, Ints value) {
  store(to, _mm512_cvtepi32_epi8(raw(value)));
}
TOKENMILL_INLINE Bytes pack_bytes(const Ints (&parts)[4]) {
  const __m512i mixed = _mm512_packus_epi16(_mm512_packs_epi32(raw(parts[0]), raw(parts[1])),
                                            _mm512_packs_epi32(raw(parts[2]), raw(parts[3])));
  const Ints order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return bits_as<Bytes>(_mm512_permutexvar_epi32(raw(order), mixed));
}

TOKENMILL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return _mm512_fmadd_ps(a, b, c);
}
TOKENMILL_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
TOKENMILL_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
TOKENMILL_INLINE Ints max(Ints a, Ints b) {
  return bits_as<Ints>(_mm512_max_epi32(raw(a), raw(b)));
}
TOKENMILL_INLINE Ints nearest(Floats value) { return bits_as<Ints>(_mm512_cvtps_epi32(value)); }
TOKENMILL_INLINE Floats floor(Floats value) { return _mm512_floor_ps(value); }

template <int Distance>
TOKENMILL_INLINE Floats swap_lanes(Floats value) {
  if constexpr (Distance == 8) return _mm512_shuffle_f32x4(value, value, 0x4E);
  if constexpr (Distance == 4) return _mm512_shuffle_f32x4(value, value, 0xB1);
  return _mm512_permute_ps(value, Distance == 2 ? 0x4E : 0xB1);
}

TOKENMILL_INLINE Bytes lookup16(Bytes table, Bytes indices) {
  return bits_as<Bytes>(_mm512_shuffle_epi8(raw(table), raw(indices)));
}

// The dot products are assembly because GCC 12 copies the sum around each intrinsic.
#ifdef __AVX512VNNI__
inline constexpr bool kFullRangeDot = true;
TOKENMILL_INLINE Ints dot_bytes(Ints sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
  return sum;
}
#else
inline constexpr bool kFullRangeDot = false;
TOKENMILL_INLINE Ints dot_bytes(Ints sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  const __m512i pairs = _mm512_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes));
  sum += bits_as<Ints>(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
  // Keeps the compiler from regrouping a tile's additions, which spills every product.
  asm("" : "+v"(sum));
  return sum;
}
#endif

inline constexpr bool kHasPairDot = !kFullRangeDot;
TOKENMILL_INLINE Shorts dot_byte_pairs(Shorts sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  sum += bits_as<Shorts>(_mm512_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
  asm("" : "+v"(sum));
  return sum;
}
TOKENMILL_INLINE Ints widen_pairs(Shorts pairs) {
  return bits_as<Ints>(_mm512_madd_epi16(raw(pairs), _mm512_set1_epi16(1)));
}

TOKENMILL_INLINE Ints dot_signed_bytes(Ints sum, Bytes weights, Bytes inputs) {
  const __mmask64 negative = _mm512_movepi8_mask(raw(weights));
  return dot_bytes(
      sum, bits_as<Bytes>(_mm512_abs_epi8(raw(weights))),
      bits_as<Bytes>(_mm512_mask_sub_epi8(raw(inputs), negative, __m512i{}, raw(inputs))));
}

#ifdef __AVX512BF16__
inline constexpr bool kHasBf16Dot = true;
TOKENMILL_INLINE Floats dot_bf16(Floats sum, Words a, Words b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
TOKENMILL_INLINE void store_bf16(std::byte* to, Floats value) {
  store(to, _mm512_cvtneps_pbh(value));
}
#else
inline constexpr bool kHasBf16Dot = false;
Floats dot_bf16(Floats sum, Words a, Words b);
TOKENMILL_INLINE void store_bf16(std::byte* to, Floats value) {
  store(to, _mm512_cvtepi32_epi16(raw(round_to_bf16(value))));
}
#endif

#ifdef __AVX512VBMI__
inline constexpr bool kHasLookup64 = true;
TOKENMILL_INLINE Bytes lookup64(Bytes table, Bytes indices) {
  return bits_as<Bytes>(_mm512_permutexvar_epi8(raw(indices), raw(table)));
}
#else
inline constexpr bool kHasLookup64 = false;
Bytes lookup64(Bytes table, Bytes indices);
#endif

}  // namespace tokenmill::cpu::TOKENMILL_ISA
