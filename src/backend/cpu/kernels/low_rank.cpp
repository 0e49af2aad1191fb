// The thin products of adapters, which are one vector wide and take float inputs.

#include "backend/cpu/kernels/entry_points.h"
#include "backend/cpu/kernels/vector_math.h"

namespace tokenmill::cpu::TOKENMILL_ISA {
namespace {

constexpr int kThinTileRows = kRegisters / 4;
constexpr int kStreamLead = 4096;

// The weights of two neighbouring inputs.
struct Pair {
  Floats even;
  Floats odd;
};

struct F32Pairs {
  static constexpr int kBytes = 2 * kVectorBytes;
  TOKENMILL_INLINE static Pair fetch(const std::byte* from) {
    return {load(from), load(from + kVectorBytes)};
  }
};

struct Bf16Pairs {
  static constexpr int kBytes = kVectorBytes;
  TOKENMILL_INLINE static Pair fetch(const std::byte* from) {
    const auto both = load<Words>(from);
    return {bits_as<Floats>(both << 16), bits_as<Floats>(both & 0xFFFF0000)};
  }
};

// Even and odd inputs have sums of their own, so that a lone row does not wait on one chain.
template <class Pairs, int Rows>
TOKENMILL_INLINE void multiply_tile(const ThinProduct& product, int first_row) {
  const size_t stride = product.in_stride;
  const float* inputs = product.inputs + first_row * stride;
  const std::byte* weights = product.weights;
  // Short weights come two to a panel, and a panel's own work is time enough to fetch the next two.
  const int lead = min(kStreamLead, 2 * product.pairs * Pairs::kBytes);
  Floats even[Rows] = {};
  Floats odd[Rows] = {};
  for (int pair = 0; pair < product.pairs; ++pair, inputs += 2, weights += Pairs::kBytes) {
    prefetch(weights + lead, (Pairs::kBytes + kCacheLine - 1) / kCacheLine);
    const Pair fetched = Pairs::fetch(weights);
    TOKENMILL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      even[row] = multiply_add(fetched.even, splat(inputs[row * stride]), even[row]);
      odd[row] = multiply_add(fetched.odd, splat(inputs[row * stride + 1]), odd[row]);
    }
  }
  TOKENMILL_UNROLL
  for (int row = 0; row < Rows; ++row) {
    const int place =
        product.out_rows != nullptr ? product.out_rows[first_row + row] : first_row + row;
    store(product.out + place * product.out_stride, even[row] + odd[row]);
  }
}

template <class Pairs>
void multiply(const ThinProduct& product) {
  for (int row = 0; row < product.rows; row += kThinTileRows) {
    with_constant_rows<kThinTileRows>(
        product.rows - row, [&]<int Rows>() { multiply_tile<Pairs, Rows>(product, row); });
  }
}

}  // namespace

void multiply_thin(const ThinProduct& product) {
  if (product.format == WeightFormat::f32) return multiply<F32Pairs>(product);
  multiply<Bf16Pairs>(product);
}

}  // namespace tokenmill::cpu::TOKENMILL_ISA
