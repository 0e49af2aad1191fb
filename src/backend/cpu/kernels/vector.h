#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

// The vector layer. Arithmetic uses the compiler's vector types; each instruction set's header
// adds the operations that those cannot express. vector_plain.h defines what they mean.
//
// Kernel code calls no inline function from outside its own namespace, the standard library's
// included: the linker could pick that copy for a CPU that cannot run it.
#define TOKENMILL_INLINE [[gnu::always_inline]] inline
#ifdef TOKENMILL_PLAIN_LOOPS
#define TOKENMILL_UNROLL
#define TOKENMILL_UNROLL_PARTLY
#else
#define TOKENMILL_UNROLL _Pragma("GCC unroll 16")
#define TOKENMILL_UNROLL_PARTLY _Pragma("GCC unroll 4")
#endif

namespace tokenmill::cpu::TOKENMILL_ISA {

inline constexpr int kLanes = TOKENMILL_LANES;
inline constexpr int kVectorBytes = 4 * kLanes;

using Floats [[gnu::vector_size(kVectorBytes)]] = float;
using Ints [[gnu::vector_size(kVectorBytes)]] = int32_t;
using Words [[gnu::vector_size(kVectorBytes)]] = uint32_t;
using Shorts [[gnu::vector_size(kVectorBytes)]] = uint16_t;
using Bytes [[gnu::vector_size(kVectorBytes)]] = uint8_t;

template <class To, class From>
TOKENMILL_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T = Floats>
TOKENMILL_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
TOKENMILL_INLINE void store(void* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

TOKENMILL_INLINE Floats splat(float value) { return value - Floats{}; }
TOKENMILL_INLINE Ints splat(int32_t value) { return value + Ints{}; }
TOKENMILL_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

// The nearest bfloat16, in the low half of each lane.
TOKENMILL_INLINE Words round_to_bf16(Floats value) {
  const auto bits = bits_as<Words>(value);
  const Words rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  return (bits & 0x7FFFFFFF) > 0x7F800000 ? (bits >> 16) | 0x40 : rounded;
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA

#if defined(TOKENMILL_PLAIN_LOOPS)
#include "backend/cpu/kernels/vector_plain.h"
#elif defined(__aarch64__)
#include "backend/cpu/kernels/vector_neon.h"
#elif defined(__AVX512F__)
#include "backend/cpu/kernels/vector_avx512.h"
#else
#include "backend/cpu/kernels/vector_avx2.h"
#endif
