#pragma once

#include <immintrin.h>

// The vector layer on AVX2 with FMA and F16C. vector_plain.h describes each operation.
namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kRegisters = 16;
inline constexpr bool kFullRangeDot = false;
inline constexpr bool kHasPairDot = true;
inline constexpr bool kHasBf16Dot = false;
inline constexpr bool kHasLookup64 = false;

template <class Vector>
TOKENMILL_INLINE __m256i raw(Vector value) {
  return bits_as<__m256i>(value);
}

TOKENMILL_INLINE __m256i first_lanes(int count) {
  return raw(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count);
}
TOKENMILL_INLINE Floats load_first(const float* from, int count) {
  return count == kLanes ? load(from) : Floats(_mm256_maskload_ps(from, first_lanes(count)));
}
TOKENMILL_INLINE void store_first(float* to, Floats value, int count) {
  // A masked store is very slow on AMD.
  if (count == kLanes) return store(to, value);
  _mm256_maskstore_ps(to, first_lanes(count), value);
}

TOKENMILL_INLINE Floats load_f16(const std::byte* from) {
  return _mm256_cvtph_ps(load<__m128i>(from));
}
TOKENMILL_INLINE Floats load_e4m3_256ths(const std::byte* from) {
  const __m128i halves = _mm_slli_epi16(_mm_cvtepi8_epi16(_mm_loadu_si64(from)), 7);
  return _mm256_cvtph_ps(_mm_andnot_si128(_mm_set1_epi16(0x4000), halves));
}
TOKENMILL_INLINE void store_f16(std::byte* to, Floats value) {
  store(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
TOKENMILL_INLINE void store_bf16(std::byte* to, Floats value) {
  const __m256i halves = raw(round_to_bf16(value));
  store(to, _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

TOKENMILL_INLINE Ints load_u8(const std::byte* from) {
  return bits_as<Ints>(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}
TOKENMILL_INLINE Ints load_u16(const std::byte* from) {
  return bits_as<Ints>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}
TOKENMILL_INLINE void store_low_bytes(void* to, Ints value) {
  const __m256i gathered = _mm256_shuffle_epi8(raw(value), _mm256_set1_epi32(0x0C080400));
  _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(gathered),
                                         _mm256_extracti128_si256(gathered, 1)));
}
TOKENMILL_INLINE Bytes pack_bytes(const Ints (&parts)[4]) {
  const __m256i mixed = _mm256_packus_epi16(_mm256_packs_epi32(raw(parts[0]), raw(parts[1])),
                                            _mm256_packs_epi32(raw(parts[2]), raw(parts[3])));
  return bits_as<Bytes>(_mm256_permutevar8x32_epi32(mixed, raw(Ints{0, 4, 1, 5, 2, 6, 3, 7})));
}

TOKENMILL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return _mm256_fmadd_ps(a, b, c);
}
TOKENMILL_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
TOKENMILL_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
TOKENMILL_INLINE Ints max(Ints a, Ints b) {
  return bits_as<Ints>(_mm256_max_epi32(raw(a), raw(b)));
}
TOKENMILL_INLINE Ints nearest(Floats value) { return bits_as<Ints>(_mm256_cvtps_epi32(value)); }
TOKENMILL_INLINE Floats floor(Floats value) { return _mm256_floor_ps(value); }

template <int Distance>
TOKENMILL_INLINE Floats swap_lanes(Floats value) {
  if constexpr (Distance == 4) return _mm256_permute2f128_ps(value, value, 1);
  return _mm256_permute_ps(value, Distance == 2 ? 0x4E : 0xB1);
}

TOKENMILL_INLINE Ints dot_bytes(Ints sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  const __m256i pairs = _mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes));
  sum += bits_as<Ints>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  // Keeps the compiler from regrouping a tile's additions, which spills every product.
  asm("" : "+x"(sum));
  return sum;
}
TOKENMILL_INLINE Shorts dot_byte_pairs(Shorts sum, Bytes unsigned_bytes, Bytes signed_bytes) {
  sum += bits_as<Shorts>(_mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
  asm("" : "+x"(sum));
  return sum;
}
TOKENMILL_INLINE Ints widen_pairs(Shorts pairs) {
  return bits_as<Ints>(_mm256_madd_epi16(raw(pairs), _mm256_set1_epi16(1)));
}
// Moving the sign onto the input keeps each pair of products within 2 * 128 * 127.
TOKENMILL_INLINE Ints dot_signed_bytes(Ints sum, Bytes weights, Bytes inputs) {
  return dot_bytes(sum, bits_as<Bytes>(_mm256_abs_epi8(raw(weights))),
                   bits_as<Bytes>(_mm256_sign_epi8(raw(inputs), raw(weights))));
}
TOKENMILL_INLINE Bytes lookup16(Bytes table, Bytes indices) {
  return bits_as<Bytes>(_mm256_shuffle_epi8(raw(table), raw(indices)));
}

// Named only in branches that this instruction set discards.
Floats dot_bf16(Floats sum, Words a, Words b);
Bytes lookup64(Bytes table, Bytes indices);

}  // namespace tokenmill::cpu::TOKENMILL_ISA
