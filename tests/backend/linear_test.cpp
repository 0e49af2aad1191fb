#include "backend/backend_rig.h"
#include "base/error.h"

namespace tokenmill {
namespace {

struct Problem {
  int width;
  Values inputs;
  Values first_weights;
  Values second_weights;
  Values bias;
  Values gains;
  Values norm_bias;  // For a LayerNorm.
  bool gated = false;
  Activation activation = Activation::none;
  Write write;

  int rows() const { return std::ssize(inputs) / width; }
  int outputs() const {
    return (std::ssize(first_weights) + (gated ? 0 : std::ssize(second_weights))) / width;
  }
};

Problem random_problem(int seed, int rows) {
  std::mt19937 random(seed);
  const int width = seed % 2 == 0 ? 32 * (1 + random() % 4) : 20 + random() % 100;
  const int half = 8 + random() % 40;
  return {
      .width = width,
      .inputs = random_values(rows * width, seed),
      .first_weights = random_values(half * width, seed + 100, 0.1),
      .second_weights = random_values(half * width, seed + 200, 0.1),
      .bias = random_values(random() % 2 * 2 * half, seed + 300),
      .gains = random_values(random() % 2 * width, seed + 400),
      .norm_bias = random_values(random() % 2 * width, seed + 500),
      .gated = seed % 3 == 1,
      .activation = kActivations[seed % kActivations.size()],
      .write = {
          .adds = seed % 4 == 2, .scale = 1.0F + seed % 2, .soft_cap = seed % 5 == 4 ? 3.0F : 0}};
}

Values solve(const BackendRig& rig, const Problem& problem, WeightFormat format) {
  Backend& backend = *rig.backend;
  const auto in = rig.rows(problem.inputs, problem.width);
  const auto out = rig.rows(Values(problem.rows() * problem.outputs(), 0.25F), problem.outputs());
  const auto gains = problem.gains.empty() ? nullptr : backend.load_vector(problem.gains);
  const auto bias = problem.norm_bias.empty() ? nullptr : backend.load_vector(problem.norm_bias);
  const auto matrix =
      backend.load_matrix({.parts = {matrix_of(problem.first_weights, problem.width),
                                     matrix_of(problem.second_weights, problem.width)},
                           .bias = problem.bias,
                           .format = format,
                           .gated = problem.gated,
                           .activation = problem.activation});
  backend.linear(*in, {gains.get(), 1e-5F, bias != nullptr, bias.get()}, *matrix, problem.write,
                 *out);
  return rig.read(*out);
}

using Linear = EveryIsa;

TEST_P(Linear, MatchesTheReference) {
  const BackendRig reference(kReference);
  for (const bool allow_bf16_inputs : {false, true}) {
    const BackendRig rig(GetParam(), 2, allow_bf16_inputs);
    for (const WeightFormat format : kWeightFormats) {
      for (int seed = 0; seed < 14; ++seed) {
        const Problem problem = random_problem(seed, seed + 1);
        EXPECT_LT(worst_row_error(solve(rig, problem, format), solve(reference, problem, format),
                                  problem.outputs()),
                  tolerance_of(format, allow_bf16_inputs))
            << name_of(format) << ", seed " << seed;
      }
    }
  }
}

TEST_P(Linear, RowsDoNotDependOnTheBatchOrTheThreads) {
  const BackendRig one_thread(GetParam(), 1);
  const BackendRig three_threads(GetParam(), 3);
  for (const WeightFormat format : kWeightFormats) {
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

// Where sums have 16 bits, equal inputs round to codes near 32, so by up to a 64th. A saturated or
// wrapped sum would be off by a quarter or more.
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
                1.0 / 64);
    }
  }
}

TEST_P(Linear, ABrokenRowSpoilsOnlyItself) {
  const BackendRig rig(GetParam());
  for (const WeightFormat format : kWeightFormats) {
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
      Values inputs(32, 0);
      inputs[5] = input;
      const Problem problem{.width = 32,
                            .inputs = inputs,
                            .first_weights = Values(32, weight),
                            .second_weights = Values(32, -weight)};
      EXPECT_FLOAT_EQ(solve(rig, problem, WeightFormat::mxfp6)[0], input * weight);
    }
  }
  const Problem broken{
      .width = 1, .inputs = {1}, .first_weights = {INFINITY}, .second_weights = {1}};
  EXPECT_THROW(solve(rig, broken, WeightFormat::mxfp6), Error);
}

Values unpacked(const BackendRig& rig, const FloatMatrix& table, WeightFormat format) {
  std::vector<int32_t> ids(table.rows);
  std::iota(ids.begin(), ids.end(), 0);
  const auto out = rig.backend->make_activations(table.rows, table.columns);
  rig.backend->look_up(*rig.backend->load_matrix({.parts = {table}, .format = format}), ids,
                       Write::replace, *out);
  return rig.read(*out);
}

TEST_P(Linear, PackingLosesNothingBeyondTheFormat) {
  const Values table = random_values(70 * 90, 1);
  for (const WeightFormat format : kWeightFormats) {
    EXPECT_EQ(unpacked(BackendRig(GetParam()), matrix_of(table, 90), format),
              unpacked(BackendRig(kReference), matrix_of(table, 90), format))
        << name_of(format);
  }
}

TEST_P(Linear, PacksSlicedAndTransposedViews) {
  const BackendRig rig(GetParam());
  const Values values = {1, 2, 3, 4, 5, 6, 7, 8, 9};
  const FloatMatrix corner = matrix_of(values, 3).slice(1, 2).transposed().slice(1, 2);
  EXPECT_EQ(unpacked(rig, corner, WeightFormat::f32), (Values{5, 8, 6, 9}));
  EXPECT_EQ(unpacked(rig, corner.transposed(), WeightFormat::f32), (Values{5, 6, 8, 9}));
}

TEST_P(Linear, FloatInputsAreNotRounded) {
  const BackendRig rig(GetParam());
  const Values one = {1};
  const auto matrix = rig.backend->load_matrix(
      {.parts = {matrix_of(one, 1)}, .format = WeightFormat::bf16, .float_inputs = true});
  const auto out = rig.backend->make_activations(1, 1);
  rig.backend->linear(*rig.rows({1.0001F}, 1), Norm{}, *matrix, Write::replace, *out);
  EXPECT_EQ(rig.read(*out), Values{1.0001F});
}

INSTANTIATE_TEST_SUITE_P(Cpu, Linear, testing::ValuesIn(supported_isas()), isa_name);

TEST(CpuBackend, RefusesAnUnknownInstructionSet) { EXPECT_THROW(BackendRig("mmx"), Error); }

}  // namespace
}  // namespace tokenmill
