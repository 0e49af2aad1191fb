// Turns projected heads into what attention reads: cached keys and values, and prepared queries.

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/tiles.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

// One head's channels, padded with zeros to whole blocks.
struct Head {
  Floats blocks[kMaxKeyWidth / kBlockValues][kBlockVectors];

  float* channels(int first_block = 0) { return reinterpret_cast<float*>(blocks + first_block); }
};

TOKENMILL_INLINE void copy_padded(const float* from, int width, int blocks, float* to) {
  for (int i = 0; i < blocks * kBlockValues; i += kLanes) {
    store(to + i, load_within(from, i, width));
  }
}

void normalize(const RawHead& raw, int width, float* channels) {
  const float factor = inverse_rms(raw.values, width, raw.norm_epsilon);
  for (int i = 0; i < width; i += kLanes) {
    store(channels + i, load(channels + i) * factor * load_within(raw.norm_gains, i, width));
  }
}

// Queries and keys change their order alike, which leaves their products as they were.
void part_neighbours(float* channels, int pairs) {
  float seconds[kMaxKeyWidth / 2];
  for (int i = 0; i < pairs; ++i) {
    seconds[i] = channels[2 * i + 1];
    channels[i] = channels[2 * i];
  }
  std::memcpy(channels + pairs, seconds, pairs * sizeof(float));
}

TOKENMILL_INLINE void rotate(const RawHead& raw, float* channels) {
  const int pairs = raw.rotated_pairs;
  if (raw.pairs_neighbours) part_neighbours(channels, pairs);
  for (int i = 0; i < pairs; i += kLanes) {
    const Floats low = load_within(channels, i, pairs);
    const Floats high = load_within(channels + pairs, i, pairs);
    const Floats cosines = load_within(raw.angles, i, pairs);
    const Floats sines = load_within(raw.angles + pairs, i, pairs);
    store_within(channels, i, pairs, low * cosines - high * sines);
    store_within(channels + pairs, i, pairs, high * cosines + low * sines);
  }
}

// The blocks before this one are values too, so they take neither rotation.
TOKENMILL_INLINE int first_rotated_block(const BlockLayout& layout) {
  return layout.latent ? layout.value_blocks : 0;
}

void normalize_and_rotate(const BlockLayout& layout, const RawHead& raw, Head& head) {
  copy_padded(raw.values, layout.value_width, layout.value_blocks, head.channels());
  if (raw.norm_gains != nullptr) normalize(raw, layout.value_width, head.channels());
  float* rotated = head.channels(first_rotated_block(layout));
  if (layout.latent) {
    copy_padded(raw.rotary_part, 2 * raw.rotated_pairs, layout.key_blocks - layout.value_blocks,
                rotated);
  }
  rotate(raw, rotated);
}

template <int Distance = kLanes / 2>
TOKENMILL_INLINE Floats hadamard_within_vector(Floats value) {
  const Floats signs = (lane_indices() & Distance) != 0 ? splat(-1.0F) : splat(1.0F);
  value = multiply_add(value, signs, swap_lanes<Distance>(value));
  if constexpr (Distance > 1) return hadamard_within_vector<Distance / 2>(value);
  return value;
}

// The largest power of two that divides the padded width.
int hadamard_order(const BlockLayout& layout) {
  const int blocks = layout.key_blocks - first_rotated_block(layout);
  return (blocks & -blocks) * kBlockValues;
}

// Spreads large channels over the others, so that a block's scale suits them all. Applied to both
// queries and keys, it multiplies their products by hadamard_order.
void hadamard(const BlockLayout& layout, Head& head) {
  float* channels = head.channels(first_rotated_block(layout));
  const int width = (layout.key_blocks - first_rotated_block(layout)) * kBlockValues;
  for (int i = 0; i < width; i += kLanes) {
    store(channels + i, hadamard_within_vector(load(channels + i)));
  }
  for (int distance = kLanes; distance < hadamard_order(layout); distance *= 2) {
    for (int i = 0; i < width; i += kLanes) {
      if ((i & distance) != 0) continue;
      const Floats low = load(channels + i);
      const Floats high = load(channels + i + distance);
      store(channels + i, low + high);
      store(channels + i + distance, low - high);
    }
  }
}

// MXINT8 codes. Returns the float exponent of a code's step: the E8M0 scale less six.
// A block that is not finite gets zero codes and an infinite step, whose product is NaN.
TOKENMILL_INLINE std::byte encode_mxint8(const Floats (&block)[kBlockVectors],
                                         Ints (&codes)[kBlockVectors]) {
  const Ints exponent = largest_magnitude_bits(block) >> 23;
  const Ints broken = exponent == 255;
  const Ints step = max(exponent - 6, Ints{});
  const Floats inverse = from_exponent(254 - step);
  TOKENMILL_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    codes[i] = nearest(min(max(block[i] * inverse, splat(-127.0F)), splat(127.0F))) & ~broken;
  }
  return static_cast<std::byte>(step[0] | broken[0]);
}

// Deals a row out to the steps of one position.
template <int LaneBytes>
void scatter_key(const std::byte* row, int row_bytes, int slot, std::byte* block) {
  TOKENMILL_UNROLL_PARTLY
  for (int offset = 0; offset < row_bytes; offset += LaneBytes) {
    std::memcpy(block + offset * kBlockPositions + slot * LaneBytes, row + offset, LaneBytes);
  }
}

void store_key(const BlockLayout& layout, Head& key, int slot, std::byte* block) {
  const int width = layout.key_blocks * kBlockValues;
  alignas(kCacheLine) std::byte row[kMaxKeyWidth * 2];
  switch (layout.key_format) {
    case KvFormat::f32:
      return scatter_key<4>(reinterpret_cast<std::byte*>(key.blocks), width * 4, slot, block);
    case KvFormat::f16:
      for (int i = 0; i < width; i += kLanes) store_f16(row + 2 * i, load(key.channels() + i));
      return scatter_key<2>(row, width * 2, slot, block);
    case KvFormat::bf16:
      for (int i = 0; i < width; i += kLanes) store_bf16(row + 2 * i, load(key.channels() + i));
      return scatter_key<4>(row, width * 2, slot, block);
    case KvFormat::mxint8:
      hadamard(layout, key);
      for (int b = 0; b < layout.key_blocks; ++b) {
        Ints codes[kBlockVectors];
        block[layout.key_scales + b * kBlockPositions + slot] = encode_mxint8(key.blocks[b], codes);
        for (int i = 0; i < kBlockVectors; ++i) {
          store_low_bytes(row + b * kBlockValues + i * kLanes, codes[i] + kInt8Offset);
        }
      }
      return scatter_key<4>(row, width, slot, block);
  }
}

// Sets one position's share of lanes that hold StepPositions positions.
template <int StepPositions>
TOKENMILL_INLINE void insert_position(std::byte* values, int slot, int vector, Ints codes) {
  constexpr int kBits = 32 / StepPositions;
  std::byte* lanes = values + (slot / StepPositions * kBlockVectors + vector) * kVectorBytes;
  const int shift = slot % StepPositions * kBits;
  const uint32_t mask = ((1U << kBits) - 1) << shift;
  store(lanes, (load<Words>(lanes) & ~mask) | ((bits_as<Words>(codes) << shift) & mask));
}

void store_value(const BlockLayout& layout, const Head& value, int slot, std::byte* block) {
  constexpr int kCodes = kBlockValues * kBlockPositions;
  std::byte* values = block + layout.values;
  for (int b = 0; b < layout.value_blocks; ++b) {
    const auto& vectors = value.blocks[b];
    const int first = b * kCodes + slot * kBlockValues;
    switch (layout.value_format) {
      case KvFormat::f32:
        std::memcpy(values + first * 4, vectors, sizeof(vectors));
        break;
      case KvFormat::f16:
        for (int i = 0; i < kBlockVectors; ++i) {
          store_f16(values + (first + i * kLanes) * 2, vectors[i]);
        }
        break;
      case KvFormat::bf16:
        for (int i = 0; i < kBlockVectors; ++i) {
          std::byte halves[kLanes * 2];
          store_bf16(halves, vectors[i]);
          insert_position<2>(values + b * kCodes * 2, slot, i, load_u16(halves));
        }
        break;
      case KvFormat::mxint8: {
        Ints codes[kBlockVectors];
        block[layout.value_scales + b * kBlockPositions + slot] = encode_mxint8(vectors, codes);
        for (int i = 0; i < kBlockVectors; ++i) {
          insert_position<4>(values + b * kCodes, slot, i, codes[i]);
        }
      }
    }
  }
}

bool stays_finite_in_cache(const BlockLayout& layout, Head& value) {
  Ints largest = {};
  for (int i = 0; i < layout.value_blocks * kBlockValues; i += kLanes) {
    largest = max(largest, load<Ints>(value.channels() + i) & 0x7FFFFFFF);
  }
  const float limit = layout.value_format == KvFormat::f16 ? 65504.0F : 0x1p127F;
  return reduce_max(largest)[0] <= bits_as<int32_t>(limit);
}

template <class Inputs>
void set_query(const BlockLayout& layout, Head& query, float scale, float rotated_scale,
               std::byte* prepared) {
  for (int b = 0; b < layout.key_blocks; ++b) {
    const float factor = b < first_rotated_block(layout) ? scale : rotated_scale;
    for (Floats& vector : query.blocks[b]) vector *= factor;
    reinterpret_cast<Inputs*>(prepared)[b].set(query.blocks[b]);
  }
}

}  // namespace

// Rows that do not see a position still multiply its value, by zero. So values are always finite:
// unwritten ones are zero, and a broken one becomes a NaN key, which only those who see it read.
void store_key_value(const BlockLayout& layout, const RawHead& key, const float* value, int slot,
                     std::byte* block) {
  if (slot == 0) {
    const size_t values_start = layout.latent ? 0 : layout.values;
    std::memset(block + values_start, 0, layout.bytes - values_start);
  }
  Head keys;
  Head own_values;
  Head& values = layout.latent ? keys : own_values;
  normalize_and_rotate(layout, key, keys);
  if (!layout.latent)
    copy_padded(value, layout.value_width, layout.value_blocks, values.channels());
  if (!stays_finite_in_cache(layout, values)) {
    std::memset(values.blocks, 0, layout.value_blocks * sizeof(values.blocks[0]));
    keys.blocks[first_rotated_block(layout)][0] = splat(__builtin_nanf(""));
  }
  store_key(layout, keys, slot, block);
  if (!layout.latent) store_value(layout, values, slot, block);
}

void prepare_query(const BlockLayout& layout, const RawHead& query, float scale,
                   std::byte* prepared) {
  Head head;
  normalize_and_rotate(layout, query, head);
  scale *= kLog2E;
  if (layout.key_format == KvFormat::mxint8) {
    hadamard(layout, head);
    set_query<Int8Inputs>(layout, head, scale, scale / hadamard_order(layout), prepared);
  } else if (layout.key_format == KvFormat::bf16 && kHasBf16Dot) {
    set_query<Bf16Inputs>(layout, head, scale, scale, prepared);
  } else {
    set_query<FloatInputs>(layout, head, scale, scale, prepared);
  }
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
