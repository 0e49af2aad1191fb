// A latent is cached once, as a key. To weigh it as a value, channels and positions change places.
// That takes 16 bytes at a time in every format, so it needs nothing from the vector layer.

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

using Bytes16 [[gnu::vector_size(16)]] = uint8_t;
using Halves8 [[gnu::vector_size(16)]] = uint16_t;
using Words4 [[gnu::vector_size(16)]] = uint32_t;

TOKENMILL_INLINE void zip(Words4 a, Words4 b, Words4* out) {
  out[0] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  out[1] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

TOKENMILL_INLINE void zip(Halves8 a, Halves8 b, Halves8* out) {
  out[0] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
  out[1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

// From [channel][position] to [position][channel], in squares of Size by Size.
template <class Row, int Size>
void transpose_floats(const std::byte* keys, std::byte* values) {
  constexpr int kEach = sizeof(Row) / Size;
  for (int channel = 0; channel < kBlockValues; channel += Size) {
    for (int position = 0; position < kBlockPositions; position += Size) {
      Row rows[Size];
      TOKENMILL_UNROLL
      for (int i = 0; i < Size; ++i) {
        rows[i] = load<Row>(keys + ((channel + i) * kBlockPositions + position) * kEach);
      }
      TOKENMILL_UNROLL
      for (int done = 1; done < Size; done *= 2) {
        Row zipped[Size];
        TOKENMILL_UNROLL
        for (int i = 0; i < Size / 2; ++i) zip(rows[i], rows[i + Size / 2], zipped + 2 * i);
        TOKENMILL_UNROLL
        for (int i = 0; i < Size; ++i) rows[i] = zipped[i];
      }
      TOKENMILL_UNROLL
      for (int i = 0; i < Size; ++i) {
        store(values + ((position + i) * kBlockValues + channel) * kEach, rows[i]);
      }
    }
  }
}

// Keys pair their channels, and values their positions.
void transpose_bf16(const std::byte* keys, std::byte* values) {
  for (int channel = 0; channel < kBlockValues; channel += 4) {
    TOKENMILL_UNROLL
    for (int position = 0; position < kBlockPositions; position += 4) {
      const std::byte* from = keys + channel * kBlockPositions * 2 + position * 4;
      const auto a = load<Halves8>(from);
      const auto b = load<Halves8>(from + kBlockPositions * 4);
      std::byte* to = values + position * kBlockValues * 2 + channel * 4;
      store(to, __builtin_shufflevector(a, b, 0, 2, 1, 3, 8, 10, 9, 11));
      store(to + kBlockValues * 4, __builtin_shufflevector(a, b, 4, 6, 5, 7, 12, 14, 13, 15));
    }
  }
}

// Likewise in fours. Only keys carry the offset.
void transpose_mxint8(const std::byte* keys, std::byte* values) {
  for (int channel = 0; channel < kBlockValues; channel += 4) {
    TOKENMILL_UNROLL
    for (int position = 0; position < kBlockPositions; position += 4) {
      const Bytes16 codes = load<Bytes16>(keys + channel * kBlockPositions + position * 4) -
                            static_cast<uint8_t>(kInt8Offset);
      store(values + position * kBlockValues + channel * 4,
            __builtin_shufflevector(codes, codes, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11,
                                    15));
    }
  }
}

}  // namespace

void copy_latent_values(const BlockLayout& layout, const std::byte* block, std::byte* values) {
  const size_t step = layout.value_bytes / layout.value_blocks;
  for (size_t offset = 0; offset < layout.value_bytes; offset += step) {
    switch (layout.value_format) {
      case KvFormat::f32:
        transpose_floats<Words4, 4>(block + offset, values + offset);
        break;
      case KvFormat::f16:
        transpose_floats<Halves8, 8>(block + offset, values + offset);
        break;
      case KvFormat::bf16:
        transpose_bf16(block + offset, values + offset);
        break;
      case KvFormat::mxint8:
        transpose_mxint8(block + offset, values + offset);
    }
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
