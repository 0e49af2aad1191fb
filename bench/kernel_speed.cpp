// Prints each kernel's share of this machine's memory and arithmetic ceilings.

#include <climits>
#include <random>

#include "ceilings.h"
#include "machine.h"
#include "run.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr int kMaxRows = 512;
constexpr int kRuns = 5;
// Weights and pages are cycled through this much memory, so that no cache holds them.
constexpr size_t kColdBytes = size_t{400} << 20;

class RandomMatrix {
 public:
  RandomMatrix(int rows, int columns) : columns_(columns), values_(size_t{1} * rows * columns) {
    std::minstd_rand random(1);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (float& value : values_) value = uniform(random);
  }

  MatrixSource source(WeightFormat format = WeightFormat::f32) const {
    return {.parts = {FloatMatrix{FloatType::f32, static_cast<int>(values_.size() / columns_),
                                  columns_, reinterpret_cast<const std::byte*>(values_.data())}},
            .format = format};
  }

 private:
  int columns_;
  std::vector<float> values_;
};

// What a checkpoint may hold, besides the formats that floats are loaded in.
const std::map<std::string, QuantScheme> kStoredSchemes = [] {
  using enum ScaleType;
  using enum GroupOffset;
  return std::map<std::string, QuantScheme>{
      {"Q8_0", {.zero = 128, .scale_type = f16}},
      {"Q4_0", {.bits = 4, .zero = 8, .scale_type = f16}},
      {"Q5_0", {.bits = 5, .zero = 16, .scale_type = f16}},
      {"Q4_K", {.bits = 4, .super_group = 256, .scale_type = f16, .offset = minimum}},
      {"Q5_K", {.bits = 5, .super_group = 256, .scale_type = f16, .offset = minimum}},
      {"Q6_K", {.bits = 6, .zero = 32, .group = 16, .super_group = 256, .scale_type = f16}},
      {"IQ4_NL", {.codes = CodeType::iq4_nl, .bits = 4, .scale_type = f16}},
      {"mxfp4", {.codes = CodeType::e2m1, .bits = 4, .scale_type = e8m0}},
      {"W4A16", {.bits = 4, .group = 128, .scale_type = f16, .offset = zero_point}},
      {"W8A8", {.zero = 128, .group = INT_MAX}},
      {"fp8", {.codes = CodeType::e4m3, .group = 128}}};
}();

// No kernel's speed depends on the codes.
MatrixSource stored_source(const QuantScheme& scheme, int rows, int columns) {
  const auto read_row = [](int, QuantizedRow& to) { std::ranges::fill(to.scales, 1); };
  return {.parts = {QuantizedMatrix{scheme, rows, columns, "weights", read_row}}};
}

struct Bench {
  ThreadPool& pool;
  std::string isa;
  Ceilings ceilings;

  void report(std::string_view name, double seconds, double bytes, double operations,
              double peak) const {
    fmt::print("{:<52} {:6.1f} GB/s {:4.0f}%  {:6.0f} GOPS {:4.0f}%\n", name, bytes / seconds / 1e9,
               100 * bytes / seconds / ceilings.read_bytes_per_second, operations / seconds / 1e9,
               100 * operations / seconds / peak);
  }

  template <class Format>
  double peak_of(Format format) const {
    if (format == Format::bf16) return ceilings.bf16_ops_per_second;
    const bool is_float = format == Format::f32 || format == Format::f16;
    return is_float ? ceilings.float_ops_per_second : ceilings.int8_ops_per_second;
  }
};

void time_linear(const Bench& bench, std::string_view name, const MatrixSource& weights,
                 double peak, const std::vector<int>& row_counts) {
  const int outputs = weights.parts[0].rows();
  const int inputs = weights.parts[0].columns();
  const auto backend = make_cpu_backend(bench.pool, {bench.isa});
  std::vector<std::unique_ptr<Matrix>> copies;
  while (backend->memory_use().weights < kColdBytes) {
    copies.push_back(backend->load_matrix(weights));
  }
  const double bytes_each = 1.0 * backend->memory_use().weights / copies.size();
  const auto table = backend->load_matrix(RandomMatrix(256, inputs).source());
  const auto in = backend->make_activations(kMaxRows, inputs);
  const auto out = backend->make_activations(kMaxRows, outputs);
  size_t next = 0;
  for (const int rows : row_counts) {
    StepPlan plan;
    add_sequence(plan, 0, rows);
    backend->look_up(*table, plan.tokens, Write::replace, *in);
    const size_t products = divide_up(copies.size(), divide_up(rows, 8));
    const double seconds = best_seconds(kRuns * 3, [&] {
      for (size_t i = 0; i < products; ++i) {
        backend->linear(*in, {}, *copies[next++ % copies.size()], Write::replace, *out);
      }
    });
    bench.report(fmt::format("linear {} {}x{}, {} rows", name, outputs, inputs, rows),
                 seconds / products, bytes_each, 2.0 * rows * outputs * inputs, peak);
  }
}

struct AttentionCase {
  std::string_view name;
  int sequences;
  int rows;  // Of each sequence, at its end.
  int length;
  int shared;
};

// Random inputs for attention, in as many parts as its kind has.
class AttentionInputs {
 public:
  AttentionInputs(Backend& backend, const CacheShape& shape)
      : backend_(backend),
        frequencies_(backend.load_vector(
            std::vector<float>((shape.head_width - shape.latent_width) / 2, 0.01F))),
        angles_(backend.make_activations(kMaxRows, shape.head_width - shape.latent_width)) {
    const int heads = shape.query_heads;
    std::vector widths = {(heads + 2 * shape.kv_heads) * shape.head_width};
    if (const int latent = shape.latent_width; latent > 0) {
      widths = {heads * latent, heads * (shape.head_width - latent), shape.head_width};
    }
    for (const int width : widths) {
      tables_.push_back(backend.load_matrix(RandomMatrix(256, width).source()));
      parts_.push_back(backend.make_activations(kMaxRows, width));
    }
  }

  void fill(const StepPlan& plan) {
    for (size_t i = 0; i < parts_.size(); ++i) {
      backend_.look_up(*tables_[i], plan.tokens, Write::replace, *parts_[i]);
    }
    backend_.attention().rotary_angles({frequencies_.get()}, *angles_);
  }

  void attend(int layer, Activations& out) const {
    const AttentionSpec spec{.layer = layer, .scale = 0.125F, .angles = angles_.get()};
    if (parts_.size() == 1) {
      backend_.attention().attend(*parts_[0], spec, out);
    } else {
      backend_.attention().attend_latent({*parts_[0], *parts_[1], *parts_[2]}, spec, out);
    }
  }

 private:
  Backend& backend_;
  std::unique_ptr<Vector> frequencies_;
  std::unique_ptr<Activations> angles_;
  std::vector<std::unique_ptr<Matrix>> tables_;
  std::vector<std::unique_ptr<Activations>> parts_;
};

const std::map<std::string, CacheShape> kAttentionShapes = {
    {"SmolLM2-135M", {0, 9, 3, 64}},
    {"SmolLM2-1.7B", {0, 32, 32, 64}},
    {"Qwen2.5-7B", {0, 28, 4, 128}},
    {"DeepSeek-V2-Lite",
     {.query_heads = 16, .kv_heads = 1, .head_width = 576, .latent_width = 512}}};

void time_attention(const Bench& bench, KvFormat format, CacheShape shape,
                    const AttentionCase& step) {
  const auto backend = make_cpu_backend(bench.pool, {bench.isa});
  const int pages_each = step.length / kPageTokenMultiple;
  const int shared_pages = step.shared / kPageTokenMultiple;
  shape.layers = 1;
  const double layer_bytes = 1.0 * backend->page_bytes({shape, format}) *
                             (step.sequences * (pages_each - shared_pages) + shared_pages);
  shape.layers = std::clamp<int>(kColdBytes / layer_bytes / step.rows, 2, 200);
  AttentionInputs inputs(*backend, shape);
  const auto out = backend->make_activations(kMaxRows, shape.query_heads * shape.value_width());
  const auto cache =
      backend->make_cache({shape, format}, step.sequences * pages_each, {kMaxRows, step.length});
  StepPlan plan;
  const auto start_step = [&](int first_position, int rows) {
    plan = {};
    for (int i = 0; i < step.sequences; ++i) {
      add_sequence(plan, first_position, rows, i * pages_each, shared_pages);
      if (first_position < step.shared) break;
    }
    backend->begin_step(plan, *cache);
    inputs.fill(plan);
  };
  const auto attend_all = [&] {
    for (int layer = 0; layer < shape.layers; ++layer) inputs.attend(layer, *out);
  };
  // One token at the start of each page is enough to make the page resident and finite.
  for (int position = 0; position < step.length; position += kPageTokenMultiple) {
    start_step(position, 1);
    attend_all();
  }
  start_step(step.length - step.rows, step.rows);
  const double seconds = best_seconds(kRuns * 3, attend_all) / shape.layers;
  const double pairs = 1.0 * step.sequences * step.rows * (step.length - step.rows / 2.0);
  bench.report(fmt::format("attention {} {}/{}x{}, {}", name_of(format), shape.query_heads,
                           shape.kv_heads, shape.head_width, step.name),
               seconds, layer_bytes,
               2 * pairs * shape.query_heads * (shape.head_width + shape.value_width()),
               bench.peak_of(format));
}

int run(int argc, char** argv) {
  CLI::App app("Times the CPU kernels against this machine's ceilings");
  MachineOptions machine(app);
  std::vector weight_formats = {WeightFormat::bf16, WeightFormat::int8, WeightFormat::mxfp6};
  std::vector<std::string> schemes;
  std::vector kv_formats = {KvFormat::f16, KvFormat::bf16, KvFormat::mxint8};
  std::vector row_counts = {1, 4, 16, 64, kMaxRows};
  std::vector<std::string> models = {"SmolLM2-135M", "SmolLM2-1.7B"};
  // From SmolLM2-135M and SmolLM2-1.7B.
  std::vector sizes = {3072, 576, 6144, 2048, 2048, 8192};
  std::string only;
  const auto* weights_option = app.add_option("--weights", weight_formats)
                                   ->transform(CLI::CheckedTransformer(by_name(kWeightFormats)));
  app.add_option("--stored", schemes, "Formats of checkpoints that come quantized")
      ->check(CLI::IsMember(kStoredSchemes));
  app.add_option("--shapes", sizes, "The outputs and inputs of each matrix")
      ->check(CLI::PositiveNumber);
  app.add_option("--kv", kv_formats)->transform(CLI::CheckedTransformer(by_name(kKvFormats)));
  app.add_option("--attention-of", models)->check(CLI::IsMember(kAttentionShapes));
  app.add_option("--rows", row_counts)->check(CLI::Range(1, kMaxRows));
  app.add_option("--only", only)->check(CLI::IsMember({"linear", "attention"}));
  CLI11_PARSE(app, argc, argv);
  if (sizes.size() % 2 != 0) throw Error("--shapes takes two numbers for each matrix");
  std::vector<std::pair<int, int>> shapes;
  for (size_t i = 0; i < sizes.size(); i += 2) shapes.emplace_back(sizes[i], sizes[i + 1]);
  if (only == "linear") kv_formats.clear();
  if (only == "attention") schemes.clear();
  if (only == "attention" || (!schemes.empty() && weights_option->empty())) weight_formats.clear();

  ThreadPool pool(machine.threads);
  const Bench bench{pool, machine.isa, measure_ceilings(pool, machine.isa)};
  for (const WeightFormat format : weight_formats) {
    for (const auto& [outputs, inputs] : shapes) {
      time_linear(bench, name_of(format), RandomMatrix(outputs, inputs).source(format),
                  bench.peak_of(format), row_counts);
    }
  }
  for (const std::string& name : schemes) {
    const QuantScheme& scheme = kStoredSchemes.at(name);
    const bool is_float = scheme.codes == CodeType::e4m3;
    for (const auto& [outputs, inputs] : shapes) {
      time_linear(bench, name, stored_source(scheme, outputs, inputs),
                  bench.peak_of(is_float ? WeightFormat::f32 : WeightFormat::int8), row_counts);
    }
  }
  for (const KvFormat format : kv_formats) {
    for (const std::string& model : models) {
      for (const AttentionCase& step : {AttentionCase{"1 stream at 2048", 1, 1, 2048, 0},
                                        {"16 streams at 192", 16, 1, 192, 0},
                                        {"16 sharing 2048", 16, 1, 2112, 2048},
                                        {"prefill to 512", 1, kMaxRows, 512, 0},
                                        {"prefill at 2048", 1, kMaxRows, 2048, 0}}) {
        time_attention(bench, format, kAttentionShapes.at(model), step);
      }
    }
  }
  return 0;
}

}  // namespace
}  // namespace tokenmill::bench

int main(int argc, char** argv) {
  return tokenmill::bench::run_main(tokenmill::bench::run, argc, argv);
}
