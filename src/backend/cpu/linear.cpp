#include "backend/cpu/linear.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

// A thread multiplies this much input by one panel after another, so it should fit the L2 cache.
constexpr size_t kInputBytesPerPass = 400 << 10;
// But each pass streams the weights again, which takes about this many rows of arithmetic to hide.
constexpr int kMinRowsPerPass = 48;
// Up to this many blocks of input, it is faster for each thread to prepare a copy of its own than
// for the threads to meet once more and pass the result between their caches.
constexpr int kMaxPrivateBlocks = 1024;

// Where there are rows enough, each thread gets passes of its own. Its rows then stay in its own
// cache from one operation to the next.
int count_passes(int rows, size_t row_bytes, int threads) {
  const int most = std::max(1, rows / kMinRowsPerPass);
  const int to_fit = static_cast<int>(divide_up(rows * row_bytes, kInputBytesPerPass));
  if (most < threads) return std::min(to_fit, most);
  return std::min(round_up(to_fit, threads), most / threads * threads);
}

// One product, cut into tasks: a pass over some of the rows, for one panel.
class Product {
 public:
  Product(const LinearKernel& kernel, const HostActivations& in, const Norm& norm,
          const PackedMatrix& matrix, Write write, HostActivations& out, int threads)
      : kernel_(kernel),
        matrix_(matrix),
        input_{in.row(0), in.width(), gains_of(norm, in.width()), norm.epsilon, in.rows()},
        out_(out.row(0)),
        epilogue_(write == Write::add ? Epilogue::add : Epilogue::replace),
        row_bytes_(static_cast<size_t>(matrix.layout().blocks) * kernel.input_block_bytes) {
    if (matrix.layout().gated) epilogue_ = Epilogue::gate;
    if (is_lone_tile()) kernel_.tile_rows = in.rows();
    const int passes = count_passes(in.rows(), row_bytes_, threads);
    pass_rows_ = round_up(divide_up(in.rows(), passes), kernel_.tile_rows);
  }

  int tiles() const { return divide_up(input_.rows, kernel_.tile_rows); }
  int tasks() const { return divide_up(input_.rows, pass_rows_) * matrix_.layout().panels; }

  void prepare(int tile, std::byte* inputs) const {
    const size_t first = static_cast<size_t>(tile) * kernel_.tile_rows;
    InputRows rows = input_;
    rows.values += first * rows.width;
    rows.rows = std::min<int>(kernel_.tile_rows, rows.rows - first);
    rows.prepared = inputs + first * row_bytes_;
    kernel_.prepare(rows);
  }

  void multiply(int task, const std::byte* inputs, std::byte* unpacked) const {
    const MatrixLayout& layout = matrix_.layout();
    const int first_row = task / layout.panels * pass_rows_;
    const int panel = task % layout.panels;
    const int first_output = panel * layout.outputs_per_panel();
    const size_t stride = layout.outputs;
    kernel_.multiply(
        {.panel = matrix_.panel(panel),
         .inputs = inputs + first_row * row_bytes_,
         .rows = std::min(pass_rows_, input_.rows - first_row),
         .lone_tile = is_lone_tile(),
         .bias = matrix_.panel_bias(panel),
         .epilogue = epilogue_,
         .out = out_ + first_row * stride + first_output,
         .out_stride = stride,
         .outputs = std::min(layout.outputs_per_panel(), layout.outputs - first_output),
         .unpacked = unpacked});
  }

 private:
  bool is_lone_tile() const { return input_.rows <= kernel_.lone_tile_rows; }

  LinearKernel kernel_;
  const PackedMatrix& matrix_;
  InputRows input_;
  float* out_;
  Epilogue epilogue_;
  size_t row_bytes_;
  int pass_rows_;
};

}  // namespace

Linear::Linear(ThreadPool& pool, const KernelSet& kernels, bool allow_bf16_inputs)
    : pool_(pool), kernels_(kernels), allow_bf16_inputs_(allow_bf16_inputs), threads_(pool.size()) {
  for (ThreadScratch& own : threads_) {
    own.inputs = MemoryRegion(kMaxPrivateBlocks * sizeof(BlockValues));
  }
}

void Linear::reserve(int rows, int width) {
  const size_t padded = round_up(width, kBlockValues);
  const auto grow = [](MemoryRegion& region, size_t bytes) {
    if (region.size() < bytes) region = MemoryRegion(bytes);
  };
  grow(shared_inputs_, rows * padded * sizeof(float));
  for (ThreadScratch& own : threads_) grow(own.unpacked, padded * 2 * kernels_.lanes);
}

size_t Linear::scratch_bytes() const {
  return shared_inputs_.size() +
         threads_.size() * (threads_[0].unpacked.size() + threads_[0].inputs.size());
}

void Linear::poison() {
  fill_with_nan(shared_inputs_);
  for (const ThreadScratch& own : threads_) {
    fill_with_nan(own.unpacked);
    fill_with_nan(own.inputs);
  }
}

void Linear::run(const HostActivations& in, const Norm& norm, const PackedMatrix& matrix,
                 Write write, HostActivations& out) {
  const MatrixLayout& layout = matrix.layout();
  check(in.width() == layout.inputs && &in != &out, "separate inputs as wide as the matrix");
  check(write == Write::replace || (!layout.gated && out.rows() == in.rows()), "rows to add to");
  out.set_shape(in.rows(), layout.outputs);
  if (in.rows() == 0) return;

  const Product product(kernels_.linear(layout.format, allow_bf16_inputs_), in, norm, matrix, write,
                        out, pool_.size());
  ThreadScratch* const threads = threads_.data();
  if (in.rows() * layout.blocks <= kMaxPrivateBlocks) {
    // Captured by value, so that other threads find it all in neighbouring cache lines.
    pool_.parallel_for(product.tasks(), [product, threads, run = ++runs_](int task, int thread) {
      ThreadScratch& own = threads[thread];
      if (std::exchange(own.inputs_run, run) != run) {
        for (int tile = 0; tile < product.tiles(); ++tile) product.prepare(tile, own.inputs.data());
      }
      product.multiply(task, own.inputs.data(), own.unpacked.data());
    });
    return;
  }
  std::byte* const inputs = shared_inputs_.data();
  pool_.parallel_for(product.tiles(), [&](int tile, int) { product.prepare(tile, inputs); });
  pool_.parallel_for(product.tasks(), [&](int task, int thread) {
    product.multiply(task, inputs, threads[thread].unpacked.data());
  });
}

}  // namespace tokenmill::cpu
