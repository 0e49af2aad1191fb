#include "backend/cpu/instruction_sets.h"

#include <sys/auxv.h>

#include <string>

#include "base/error.h"

namespace tokenmill::cpu {

// clang-format off
namespace portable { extern const KernelSet kKernels; }
namespace portable16 { extern const KernelSet kKernels; }
namespace avx2 { extern const KernelSet kKernels; }
namespace avx512 { extern const KernelSet kKernels; }
namespace avx512_vnni { extern const KernelSet kKernels; }
namespace avx512_bf16 { extern const KernelSet kKernels; }
namespace neon { extern const KernelSet kKernels; }
namespace neon_i8mm { extern const KernelSet kKernels; }
// clang-format on

std::vector<InstructionSet> instruction_sets() {
#if defined(__x86_64__)
  // Every CPU with AVX2 and FMA has F16C.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  const bool has_bf16 =
      has_vnni && __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
  const bool has_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  const bool has_i8mm = has_dot && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
  return {
#if defined(__x86_64__)
      {"avx512_bf16", has_bf16, &avx512_bf16::kKernels},
      {"avx512_vnni", has_vnni, &avx512_vnni::kKernels},
      {"avx512", has_avx512, &avx512::kKernels},
      {"avx2", has_avx2, &avx2::kKernels},
#elif defined(__aarch64__)
      {"neon_i8mm", has_i8mm, &neon_i8mm::kKernels},
      {"neon", has_dot, &neon::kKernels},
#endif
      {"portable", true, &portable::kKernels},
      {"portable16", true, &portable16::kKernels},
  };
}

InstructionSet choose_instruction_set(std::string_view name) {
  std::string usable;
  for (const InstructionSet& set : instruction_sets()) {
    if (!set.runs_here) continue;
    if (name.empty() || name == set.name) return set;
    usable += fmt::format("{}{}", usable.empty() ? "" : ", ", set.name);
  }
  throw Error("TOKENMILL_ISA is '{}', which is not an instruction set that this CPU runs: use {}",
              name, usable);
}

size_t best_strand_lead(const KernelSet& kernels) {
  if (kernels.lanes < 16) return 512;
#if defined(__x86_64__)
  // Zen 4 loses a tenth of its rate to the longer lead, and Zen 5 up to as much to the shorter.
  if (__builtin_cpu_is("amdfam19h")) return 384;
#endif
  return 1024;
}

}  // namespace tokenmill::cpu
