#include "backend/cpu/linear.h"

#include <algorithm>

#include "backend/cpu/host_handles.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// Up to this many blocks of input, it is faster for each thread to prepare a copy of its own than
// for the threads to meet once more and pass the result between their caches.
constexpr int kMaxPrivateBlocks = 1024;
static_assert(kMaxPrivateBlocks * sizeof(BlockValues) <= kInputBytesPerPass);

// Where there are rows enough, each thread gets passes of its own. Its rows then stay in its own
// cache from one operation to the next.
int count_passes(int rows, size_t row_bytes, int threads) {
  const int most = std::max(1, rows / kMinRowsPerPass);
  const int to_fit = static_cast<int>(divide_up(rows * row_bytes, kInputBytesPerPass));
  if (most < threads) return std::min(to_fit, most);
  return std::min(round_up(to_fit, threads), most / threads * threads);
}

// One product, cut into tasks: a pass over some of the rows, for one panel.
class Tasks {
 public:
  // `low_rank` is null if no row has an update.
  Tasks(const Product& product, const LowRank* low_rank, int threads)
      : product_(product), low_rank_(low_rank), panels_(product.panels()) {
    const int passes = count_passes(product.rows(), product.row_bytes(), threads);
    pass_rows_ = round_up(divide_up(product.rows(), passes), product.tile_rows());
  }

  const Product& product() const { return product_; }
  int count() const { return divide_up(product_.rows(), pass_rows_) * panels_; }

  void run(int task, int thread, const std::byte* inputs, std::byte* unpacked) const {
    const int panel = task % panels_;
    const int first_row = task / panels_ * pass_rows_;
    const int rows = std::min(pass_rows_, product_.rows() - first_row);
    product_.multiply(
        panel, first_row, rows, inputs, unpacked,
        low_rank_ != nullptr ? low_rank_->expand(panel, first_row, rows, thread) : PanelUpdates{});
  }

 private:
  Product product_;
  const LowRank* low_rank_;
  int panels_;
  int pass_rows_;
};

}  // namespace

void Linear::reserve(int rows, int width) {
  grow(shared_inputs_, sizeof(float) * rows * round_up(width, kBlockValues));
}

void Linear::poison() const { fill_with_nan(shared_inputs_); }

void Linear::run(const PackedMatrix& matrix, const InputRows& in, const OutputRows& out) {
  if (in.count == 0) return;
  for (const PackedSection& section : matrix.sections) {
    run(section, in, output_of(matrix, section, out));
  }
}

void Linear::run(const PackedSection& section, const InputRows& in, const OutputRows& out) {
  ThreadPool& pool = workspace_.pool();
  ThreadScratch* const threads = workspace_.threads();
  const Tasks tasks(Product(workspace_.kernel_for(section.layout()), section, in, out),
                    low_rank_.shrink(section, in) ? &low_rank_ : nullptr, pool.size());
  if (in.count * section.layout().blocks <= kMaxPrivateBlocks) {
    // Captured by value, so that other threads find it all in neighbouring cache lines.
    pool.parallel_for(tasks.count(),
                      [tasks, threads, key = workspace_.new_keys(1)](int task, int thread) {
                        ThreadScratch& own = threads[thread];
                        if (own.needs_inputs(key)) tasks.product().prepare_all(own.inputs.data());
                        tasks.run(task, thread, own.inputs.data(), own.unpacked.data());
                      });
    return;
  }
  std::byte* const inputs = shared_inputs_.data();
  const Product& product = tasks.product();
  pool.parallel_for(product.tiles(), [&](int tile, int) { product.prepare(tile, inputs); });
  pool.parallel_for(tasks.count(), [&](int task, int thread) {
    tasks.run(task, thread, inputs, threads[thread].unpacked.data());
  });
}

}  // namespace tokenmill::cpu
