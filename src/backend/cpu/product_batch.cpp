#include "backend/cpu/product_batch.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// A longer list runs in several jobs, so that nothing is allocated.
constexpr size_t kMaxPasses = 512;

}  // namespace

ProductBatch::ProductBatch(Workspace& workspace) : workspace_(workspace) {
  passes_.reserve(kMaxPasses);
  first_tasks_.reserve(kMaxPasses);
}

void ProductBatch::add(const PackedMatrix& matrix, const InputRows& in, const OutputRows& out) {
  if (in.count == 0) return;
  for (const PackedSection& section : matrix.sections) {
    if (section.place().meets_gates) run();
    add(section, in, output_of(matrix, section, out));
  }
}

void ProductBatch::add(const PackedSection& section, const InputRows& in, OutputRows out) {
  const LinearKernel kernel = workspace_.kernel_for(section.layout());
  const size_t row_bytes = static_cast<size_t>(section.layout().blocks) * kernel.input_block_bytes;
  const int most_rows = std::max(kMinRowsPerPass, static_cast<int>(kInputBytesPerPass / row_bytes));
  const int pass_rows = divide_up(in.count, divide_up(in.count, most_rows));
  for (int first = 0; first < in.count; first += pass_rows, out.values += pass_rows * out.stride) {
    if (passes_.size() == kMaxPasses) run();
    passes_.emplace_back(kernel, section, slice(in, first, pass_rows), out);
    first_tasks_.push_back(tasks_);
    tasks_ += section.layout().panels;
  }
}

// A thread works through consecutive tasks, so it seldom prepares rows that another has prepared.
void ProductBatch::run() {
  ThreadScratch* const threads = workspace_.threads();
  const uint64_t first_key = workspace_.new_keys(static_cast<int>(passes_.size()));
  workspace_.pool().parallel_for(std::exchange(tasks_, 0), [&](int task, int thread) {
    const size_t index = std::ranges::upper_bound(first_tasks_, task) - first_tasks_.begin() - 1;
    const Product& pass = passes_[index];
    ThreadScratch& own = threads[thread];
    if (own.needs_inputs(first_key + index)) pass.prepare_all(own.inputs.data());
    pass.multiply(task - first_tasks_[index], 0, pass.rows(), own.inputs.data(),
                  own.unpacked.data());
  });
  passes_.clear();
  first_tasks_.clear();
}

}  // namespace tokenmill::cpu
