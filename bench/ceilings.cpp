#include "ceilings.h"

#include <cstring>

#include "base/error.h"
#include "base/memory_region.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr int kRuns = 5;

// Touches one word of each cache line, in several interleaved streams.
void read_lines(const std::byte* data, size_t bytes, size_t streams, size_t lead) {
  const size_t length = bytes / streams;
  uint64_t sum = 0;
  for (size_t offset = 0; offset < length; offset += 64) {
    for (const std::byte* line = data + offset; line < data + streams * length; line += length) {
      __builtin_prefetch(line + lead);
      sum += std::to_integer<uint64_t>(*line);
    }
  }
  asm volatile("" : : "r"(sum));
}

#if defined(__x86_64__)

constexpr int kRounds = 10'000'000;
constexpr int kChains = 13;

// Runs the instructions on kChains independent registers, named by \n. All registers start at
// zero, so that no value is a slow one.
#define TOKENMILL_REPEAT(instructions)                                                             \
  [] {                                                                                             \
    int rounds = kRounds;                                                                          \
    asm volatile("vzeroall\n1:\n.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12\n" instructions                \
                 "\n.endr\ndec %0\njnz 1b\nvzeroupper"                                             \
                 : "+r"(rounds)                                                                    \
                 :                                                                                 \
                 : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                   "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                          \
  }
#define TOKENMILL_ACCUMULATE(name, kind) \
  TOKENMILL_REPEAT(name " %%" kind "14,%%" kind "15,%%" kind "\\n")
#define TOKENMILL_MULTIPLY_WIDEN_ADD(kind)                        \
  TOKENMILL_REPEAT("vpmaddubsw %%" kind "14,%%" kind "15,%%" kind \
                   "13\n"                                         \
                   "vpmaddwd %%" kind "14,%%" kind "13,%%" kind   \
                   "13\n"                                         \
                   "vpaddd %%" kind "13,%%" kind "\\n,%%" kind "\\n")

double operation_rate(ThreadPool& pool, int products_each, void (*repeat)()) {
  const double seconds =
      best_seconds(kRuns, [&] { pool.parallel_for(pool.size(), [&](int, int) { repeat(); }); });
  return 2.0 * products_each * kChains * kRounds * pool.size() / seconds;
}

double float_rate(ThreadPool& pool, std::string_view isa) {
  return isa == "avx2" ? operation_rate(pool, 8, TOKENMILL_ACCUMULATE("vfmadd231ps", "ymm"))
                       : operation_rate(pool, 16, TOKENMILL_ACCUMULATE("vfmadd231ps", "zmm"));
}

double bf16_rate(ThreadPool& pool, std::string_view isa) {
  if (isa != "avx512_bf16") return float_rate(pool, isa);
  return operation_rate(pool, 32, TOKENMILL_ACCUMULATE("vdpbf16ps", "zmm"));
}

double int8_rate(ThreadPool& pool, std::string_view isa) {
  if (isa == "avx2") return operation_rate(pool, 32, TOKENMILL_MULTIPLY_WIDEN_ADD("ymm"));
  if (isa == "avx512") return operation_rate(pool, 64, TOKENMILL_MULTIPLY_WIDEN_ADD("zmm"));
  return operation_rate(pool, 64, TOKENMILL_ACCUMULATE("vpdpbusd", "zmm"));
}

#else
double float_rate(ThreadPool&, std::string_view) { return 0; }
double bf16_rate(ThreadPool&, std::string_view) { return 0; }
double int8_rate(ThreadPool&, std::string_view) { return 0; }
#endif

}  // namespace

Gauge::Gauge(ThreadPool& pool, std::string_view isa)
    : pool_(pool),
      isa_(isa),
      share_(std::max<size_t>(1024 / pool.size(), 64) << 20),  // Far more than any cache holds.
      memory_(share_ * pool.size()) {
  if (!isa.starts_with("avx")) throw Error("there are no ceilings for the {} kernels", isa);
  pool.parallel_for(pool.size(),
                    [&](int part, int) { std::memset(memory_.data() + part * share_, 1, share_); });
}

double Gauge::read_bytes_per_second(int runs) const {
  double best = 0;
  // How many streams, and how far each prefetches. Which is best depends on the CPU.
  for (const auto& pattern : {std::pair{1, 2048}, {2, 2048}, {4, 2048}, {4, 512}, {8, 512}}) {
    const double seconds = best_seconds(runs, [&] {
      pool_.parallel_for(pool_.size(), [&](int part, int) {
        read_lines(memory_.data() + part * share_, share_, pattern.first, pattern.second);
      });
    });
    best = std::max(best, memory_.size() / seconds);
  }
  return best;
}

double Gauge::int8_ops_per_second() const { return int8_rate(pool_, isa_); }

Ceilings measure_ceilings(ThreadPool& pool, std::string_view isa) {
  const Ceilings ceilings{.read_bytes_per_second = Gauge(pool, isa).read_bytes_per_second(kRuns),
                          .float_ops_per_second = float_rate(pool, isa),
                          .bf16_ops_per_second = bf16_rate(pool, isa),
                          .int8_ops_per_second = int8_rate(pool, isa)};
  fmt::print("{} on {} threads: memory {:.1f} GB/s; GOPS: float {:.0f}, bf16 {:.0f}, int8 {:.0f}\n",
             isa, pool.size(), ceilings.read_bytes_per_second / 1e9,
             ceilings.float_ops_per_second / 1e9, ceilings.bf16_ops_per_second / 1e9,
             ceilings.int8_ops_per_second / 1e9);
  return ceilings;
}

}  // namespace tokenmill::bench
