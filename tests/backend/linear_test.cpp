#include "backend/backend_rig.h"
#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {
namespace {

constexpr std::array kFormats = {WeightFormat::f32, WeightFormat::f16, WeightFormat::bf16,
                                 WeightFormat::int8, WeightFormat::mxfp6};

struct Problem {
  int width;
  Values inputs;
  Values first_weights;
  Values second_weights;
  Values bias;
  Values gains;
  bool gated = false;
  bool adds = false;

  int rows() const { return std::ssize(inputs) / width; }
  int outputs() const {
    return (std::ssize(first_weights) + (gated ? 0 : std::ssize(second_weights))) / width;
  }
};

Problem random_problem(int seed, int rows) {
  std::mt19937 random(seed);
  const int width = seed % 2 == 0 ? 32 * (1 + random() % 4) : 20 + random() % 100;
  const int half = 8 + random() % 40;
  return {.width = width,
          .inputs = random_values(rows * width, seed),
          .first_weights = random_values(half * width, seed + 100, 0.1),
          .second_weights = random_values(half * width, seed + 200, 0.1),
          .bias = random_values(random() % 2 * 2 * half, seed + 300),
          .gains = random_values(random() % 2 * width, seed + 400),
          .gated = seed % 3 == 1,
          .adds = seed % 3 == 2};
}

// Starts a step whose tokens count up from zero, so that embedding copies a table's first rows.
class CountingStep {
 public:
  CountingStep(Backend& backend, int rows)
      : backend_(backend),
        plan_{.tokens = std::vector<TokenId>(rows),
              .sequences = {{.row_count = rows}},
              .page_tables = std::vector<PageId>(divide_up(rows, kPageTokenMultiple))},
        cache_(backend.make_cache({.shape = {1, 1, 1, 32}}, 1, {rows, rows})) {
    std::iota(plan_.tokens.begin(), plan_.tokens.end(), 0);
    backend.begin_step(plan_, *cache_);
  }

  std::unique_ptr<Activations> embed(const Values& table, int width,
                                     WeightFormat format = WeightFormat::f32) {
    auto out = backend_.make_activations(std::ssize(plan_.tokens), width);
    backend_.embed(*backend_.load_matrix({.parts = {matrix_of(table, width)}, .format = format}),
                   *out);
    return out;
  }

 private:
  Backend& backend_;
  StepPlan plan_;
  std::unique_ptr<KvCache> cache_;
};

Values solve(const BackendRig& rig, const Problem& problem, WeightFormat format) {
  Backend& backend = *rig.backend;
  CountingStep step(backend, problem.rows());
  const auto in = step.embed(problem.inputs, problem.width);
  const auto out = step.embed(Values(problem.rows() * problem.outputs(), 0.25F), problem.outputs());
  const auto gains = problem.gains.empty() ? nullptr : backend.load_vector(problem.gains);
  const auto matrix =
      backend.load_matrix({.parts = {matrix_of(problem.first_weights, problem.width),
                                     matrix_of(problem.second_weights, problem.width)},
                           .bias = problem.bias,
                           .format = format,
                           .gated = problem.gated,
                           .activation = problem.gated ? Activation::silu : Activation::none});
  backend.linear(*in, {gains.get(), 1e-5F}, *matrix, problem.adds ? Write::add : Write::replace,
                 *out);
  return rig.read(*out);
}

using Linear = EveryIsa;

// Both sides round the weights alike, so all error comes from rounding the inputs: 2^-9 of each in
// bfloat16, and in int8 1/254 of a block's largest. A gate multiplies two such results.
TEST_P(Linear, MatchesTheReference) {
  const BackendRig reference(kReference);
  for (const bool allow_bf16_inputs : {false, true}) {
    const BackendRig rig(GetParam(), 2, allow_bf16_inputs);
    for (const WeightFormat format : kFormats) {
      const bool rounds_to_bf16 = format == WeightFormat::bf16 && allow_bf16_inputs;
      const double tolerance = format >= WeightFormat::int8 ? 0.03 : rounds_to_bf16 ? 0.01 : 3e-6;
      for (int seed = 0; seed < 14; ++seed) {
        const Problem problem = random_problem(seed, seed + 1);
        EXPECT_LT(worst_row_error(solve(rig, problem, format), solve(reference, problem, format),
                                  problem.outputs()),
                  tolerance)
            << name_of(format) << ", seed " << seed;
      }
    }
  }
}

TEST_P(Linear, RowsDoNotDependOnTheBatchOrTheThreads) {
  const BackendRig one_thread(GetParam(), 1);
  const BackendRig three_threads(GetParam(), 3);
  for (const WeightFormat format : kFormats) {
    for (int seed = 0; seed < 3; ++seed) {
      const Problem whole = random_problem(seed, 40);
      const Values wanted = solve(three_threads, whole, format);
      for (int rows = 1; rows <= 13; ++rows) {
        Problem part = whole;
        part.inputs.erase(part.inputs.begin(), part.inputs.end() - rows * whole.width);
        EXPECT_TRUE(same_bits(solve(one_thread, part, format),
                              std::span(wanted).last(rows * whole.outputs())))
            << name_of(format) << ", " << rows << " rows";
      }
    }
  }
}

TEST_P(Linear, WideInputsTakeSeveralPasses) {
  constexpr int kWidth = 4096;
  const Problem problem{.width = kWidth,
                        .inputs = random_values(101 * kWidth, 1),
                        .first_weights = random_values(4 * kWidth, 2),
                        .second_weights = random_values(4 * kWidth, 3)};
  EXPECT_LT(worst_row_error(solve(BackendRig(GetParam()), problem, WeightFormat::mxfp6),
                            solve(BackendRig(kReference), problem, WeightFormat::mxfp6), 8),
            0.03);
}

TEST_P(Linear, ExtremeCodesDoNotSaturate) {
  for (const auto& [format, top] :
       {std::pair{WeightFormat::int8, 127.0F}, std::pair{WeightFormat::mxfp6, 7.5F}}) {
    for (const float input : {127.0F, -127.0F}) {
      const Problem problem{.width = 64,
                            .inputs = Values(64, input),
                            .first_weights = Values(64, top),
                            .second_weights = Values(64, -top)};
      const float sum = 64 * input * top;
      EXPECT_LT(worst_row_error(solve(BackendRig(GetParam()), problem, format), {sum, -sum}, 2),
                1e-6);
    }
  }
}

TEST_P(Linear, ABrokenRowSpoilsOnlyItself) {
  const BackendRig rig(GetParam());
  for (const WeightFormat format : kFormats) {
    Problem problem = random_problem(0, 3);
    const Values clean = solve(rig, problem, format);
    problem.inputs[problem.width - 1] = NAN;
    const Values spoiled = solve(rig, problem, format);
    const int outputs = problem.outputs();
    EXPECT_TRUE(std::isnan(spoiled[0]) && std::isnan(spoiled[outputs - 1])) << name_of(format);
    EXPECT_TRUE(same_bits(std::span(spoiled).subspan(outputs), std::span(clean).subspan(outputs)));
  }
}

TEST_P(Linear, ScalesFarFromOneStayExact) {
  const BackendRig rig(GetParam());
  for (const float weight : {0.0F, 0x1p-50F, 0x1p50F}) {
    for (const float input : {0.0F, 0x1p-50F, 0x1p50F}) {
      const Problem problem{.width = 32,
                            .inputs = Values(32, input),
                            .first_weights = Values(32, weight),
                            .second_weights = Values(32, -weight)};
      EXPECT_FLOAT_EQ(solve(rig, problem, WeightFormat::mxfp6)[0], 32 * input * weight);
    }
  }
  const Problem broken{
      .width = 1, .inputs = {1}, .first_weights = {INFINITY}, .second_weights = {1}};
  EXPECT_THROW(solve(rig, broken, WeightFormat::mxfp6), Error);
}

TEST_P(Linear, PackingLosesNothingBeyondTheFormat) {
  const Values table = random_values(70 * 90, 1);
  const auto embedded = [&](const BackendRig& rig, WeightFormat format) {
    return rig.read(*CountingStep(*rig.backend, 70).embed(table, 90, format));
  };
  for (const WeightFormat format : kFormats) {
    EXPECT_EQ(embedded(BackendRig(GetParam()), format), embedded(BackendRig(kReference), format))
        << name_of(format);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Linear, testing::ValuesIn(supported_isas()), isa_name);

TEST(CpuBackend, RefusesAnUnknownInstructionSet) { EXPECT_THROW(BackendRig("mmx"), Error); }

}  // namespace
}  // namespace tokenmill
