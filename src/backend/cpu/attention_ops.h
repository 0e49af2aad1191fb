#pragma once

#include <memory>

#include "backend/attention_spec.h"
#include "backend/cpu/kernels/kernels.h"
#include "base/thread_pool.h"

namespace tokenmill::cpu {

// With `poisons`, each step starts by filling scratch and unwritten cache blocks with NaN.
std::unique_ptr<AttentionOps> make_attention_ops(ThreadPool& pool, const KernelSet& kernels,
                                                 bool poisons);

}  // namespace tokenmill::cpu
