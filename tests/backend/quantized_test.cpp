#include "backend/quantized_rig.h"
#include "base/error.h"

namespace tokenmill {
namespace {

// More than a super group, and no multiple of a block.
constexpr int kInputs = 300;
constexpr int kOutputs = 38;
// The inputs' rounding is all that differs from the reference.
constexpr double kTolerance = 0.03;

int outputs_of(const MatrixSource& source) {
  return source.stacked_outputs() / (source.gated ? 2 : 1);
}

Values multiply(const BackendRig& rig, const Matrix& matrix, int outputs, const Values& inputs,
                int width = kInputs, const Norm& norm = {}) {
  const auto out = rig.backend->make_activations(std::ssize(inputs) / width, outputs);
  rig.backend->linear(*rig.rows(inputs, width), norm, matrix, Write::replace, *out);
  return rig.read(*out);
}

Values multiply(const BackendRig& rig, const MatrixSource& source, const Values& inputs) {
  return multiply(rig, *rig.backend->load_matrix(source), outputs_of(source), inputs,
                  source.parts[0].columns());
}

Values looked_up(const BackendRig& rig, const MatrixSource& source) {
  std::vector<int32_t> ids(source.stacked_outputs());
  std::iota(ids.begin(), ids.end(), 0);
  const auto out = rig.backend->make_activations(std::ssize(ids), source.parts[0].columns());
  rig.backend->look_up(*rig.backend->load_matrix(source), ids, Write::replace, *out);
  return rig.read(*out);
}

// One row whose scales are all 1, and whose zero is in the middle.
QuantizedMatrix one_row(const QuantScheme& scheme, const std::vector<uint8_t>& codes) {
  return {.scheme = scheme,
          .rows = 1,
          .columns = static_cast<int>(codes.size()),
          .name = "a: b",
          .read_row = [scheme, codes](int, QuantizedRow& to) {
            to.codes = codes;
            std::ranges::fill(to.scales, 1);
            std::ranges::fill(to.sub_scales, 1);
            std::ranges::fill(to.zero_points, 1 << (scheme.bits - 1));
          }};
}

// Parts that differ in every way that they can. None ends where a vector does.
MatrixSource mixed_source(bool gated) {
  static const Values kFloats = random_values(9 * kInputs, 1, 0.1);
  const auto awq = [](int rows, int seed) {
    return with_shuffled_groups(
        random_quantized(scheme_named("4 bits by 128"), rows, kInputs, seed), seed);
  };
  QuantizedMatrix ruled = awq(13, 4);
  ruled.inputs = {random_values(kInputs, 5), StaticRounding{0.02F, -20}};
  return {.parts = {random_quantized(scheme_named("Q4_K"), 21, kInputs, 1), awq(7, 2), awq(11, 3),
                    matrix_of(kFloats, kInputs), ruled,
                    random_quantized(scheme_named("Q6_K"), 15, kInputs, 6)},
          .bias = random_values(2 * kOutputs, 7),
          .gated = gated,
          .activation = Activation::silu};
}

using Quantized = EveryIsa;

TEST_P(Quantized, MatchesTheReference) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  for (const auto& [name, scheme] : kSchemes) {
    for (const int width : {8, 64, kInputs}) {
      const MatrixSource source = {.parts = {random_quantized(scheme, kOutputs, width, 1)}};
      const Values inputs = random_values(10 * width, 2);
      EXPECT_LT(worst_row_error(multiply(rig, source, inputs), multiply(reference, source, inputs),
                                kOutputs),
                scheme.codes == CodeType::e4m3 ? 3e-6 : kTolerance)
          << name << ", " << width << " inputs";
    }
  }
}

// Rounding leaves a lone input as it is, so a wrong bit anywhere would show.
TEST_P(Quantized, KernelsSeeEachWeight) {
  const BackendRig rig(GetParam());
  constexpr int kWidth = 64;
  Values identity(kWidth * kWidth);
  for (int i = 0; i < kWidth; ++i) identity[i * kWidth + i] = 1;
  for (const auto& [name, scheme] : kSchemes) {
    const MatrixSource source = {.parts = {random_quantized(scheme, kOutputs, kWidth, 1)}};
    EXPECT_LT(worst_row_error(multiply(rig, source, identity),
                              multiply(BackendRig(kReference), source, identity), kOutputs),
              1e-6)
        << name;
  }
}

TEST_P(Quantized, RowsDoNotDependOnTheBatchOrTheThreads) {
  const BackendRig one_thread(GetParam(), 1);
  const BackendRig three_threads(GetParam(), 3);
  const Values inputs = random_values(20 * kInputs, 2);
  std::vector sources = {mixed_source(true)};
  for (const NamedScheme& each : kSchemes) {
    sources.push_back({.parts = {random_quantized(each.scheme, kOutputs, kInputs, 1)},
                       .name = std::string(each.name)});
  }
  for (const MatrixSource& source : sources) {
    const Values wanted = multiply(three_threads, source, inputs);
    const auto matrix = one_thread.backend->load_matrix(source);
    for (int rows = 1; rows <= 11; ++rows) {
      const Values last(inputs.end() - rows * kInputs, inputs.end());
      EXPECT_TRUE(same_bits(multiply(one_thread, *matrix, kOutputs, last),
                            std::span(wanted).last(rows * kOutputs)))
          << source.name << ", " << rows << " rows";
    }
  }
}

TEST_P(Quantized, TablesAreLookedUpExactly) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  for (const auto& [name, scheme] : kSchemes) {
    const MatrixSource source = {.parts = {random_quantized(scheme, kOutputs, kInputs, 1)}};
    EXPECT_EQ(looked_up(rig, source), looked_up(reference, source)) << name;
  }
  EXPECT_EQ(looked_up(rig, mixed_source(false)), looked_up(reference, mixed_source(false)));
}

TEST_P(Quantized, LargeMatricesHaveGapsBetweenTheirStrands) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  constexpr int kRows = 256;
  constexpr int kWidth = 2048;
  const MatrixSource source = {.parts = {random_quantized(scheme_named("Q5_K"), kRows, kWidth, 1)}};
  EXPECT_TRUE(looked_up(rig, source) == looked_up(reference, source));
  const Values inputs = random_values(kWidth, 2);
  EXPECT_LT(
      worst_row_error(multiply(rig, source, inputs), multiply(reference, source, inputs), kRows),
      kTolerance);
}

// An overflow or a saturation would be off by far more than the inputs' rounding.
TEST_P(Quantized, ExtremeCodesDoNotOverflow) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  Values inputs;
  for (const int length : {1, 2, 3, 4, 6, 16, 32}) {
    for (const float value : {1.0F, -1.0F}) {
      for (int i = 0; i < 32; ++i) inputs.push_back(i < length ? value : 0);
    }
  }
  for (const auto& [name, scheme] : kSchemes) {
    const uint8_t top = scheme.codes == CodeType::e4m3 ? 0xFE : (1 << scheme.bits) - 1;
    const MatrixSource source = {.parts = {one_row(scheme, std::vector<uint8_t>(32, 0)),
                                           one_row(scheme, std::vector<uint8_t>(32, top))}};
    EXPECT_LT(
        worst_row_error(multiply(rig, source, inputs), multiply(reference, source, inputs), 2),
        0.02)
        << name;
  }
}

TEST_P(Quantized, StackedPartsMayDiffer) {
  const Values inputs = random_values(9 * kInputs, 2);
  for (const bool gated : {false, true}) {
    for (const bool requantize : {false, true}) {
      MatrixSource source = mixed_source(gated);
      source.format = requantize ? WeightFormat::mxfp6 : WeightFormat::f16;
      source.requantize = requantize;
      const auto solve = [&](const BackendRig& rig) {
        const auto gains = rig.backend->load_vector(random_values(kInputs, 8));
        const auto bias = rig.backend->load_vector(random_values(kInputs, 9));
        return multiply(rig, *rig.backend->load_matrix(source), outputs_of(source), inputs, kInputs,
                        {gains.get(), 1e-5F, false, bias.get()});
      };
      EXPECT_LT(worst_row_error(solve(BackendRig(GetParam())), solve(BackendRig(kReference)),
                                outputs_of(source)),
                kTolerance);
    }
  }
}

// By hand, as an Ascend chip computes it: the inputs round to 5, -1 and 127, with an offset of 3.
TEST_P(Quantized, StaticRoundingClampsAndStaysExact) {
  QuantizedMatrix matrix = one_row(scheme_named("8 bits by channel"), {138, 108, 158});
  matrix.inputs.rounding = {0.5F, 3};
  for (const std::string& name : {GetParam(), std::string(kReference)}) {
    const Values got = multiply(BackendRig(name), {.parts = {matrix}}, {1.2F, -2, 70, NAN, 0, 0});
    EXPECT_FLOAT_EQ(got[0], (2 * 10 + 4 * 20 + 124 * 30) * 0.5F);
    EXPECT_TRUE(std::isnan(got[1]));
  }
}

TEST_P(Quantized, AdaptersReachEverySection) {
  const Values inputs = random_values(5 * kInputs, 2);
  const Values values = random_values(4 * kInputs, 3, 0.2);
  for (const bool gated : {false, true}) {
    const MatrixSource source = mixed_source(gated);
    const auto solve = [&](const BackendRig& rig, bool adapts) {
      const auto matrix = rig.backend->load_matrix(source);
      const auto room = rig.backend->make_activations(5, 1);
      const std::array updates = {LowRankUpdate{matrix.get(), 3, matrix_of(values, kInputs),
                                                matrix_of(values, 4).slice(0, 70)}};
      const auto adapter = rig.backend->load_adapter(updates);
      rig.backend->use_adapters(std::vector<const Adapter*>(5, adapts ? adapter.get() : nullptr));
      return multiply(rig, *matrix, outputs_of(source), inputs);
    };
    const Values got = solve(BackendRig(GetParam()), true);
    const int outputs = outputs_of(source);
    EXPECT_LT(worst_row_error(got, solve(BackendRig(kReference), true), outputs), kTolerance);
    EXPECT_GT(worst_row_error(got, solve(BackendRig(kReference), false), outputs), 0.3);
  }
}

TEST_P(Quantized, ExpertsMayBeOfAnyScheme) {
  const Values inputs = random_values(7 * kInputs, 2);
  const Values router = random_values(3 * kInputs, 3, 0.1);
  const auto solve = [&](const BackendRig& rig) {
    Backend& backend = *rig.backend;
    Mixture mixture{.routing = {.experts = 3, .chosen = 2},
                    .router = backend.load_matrix({.parts = {matrix_of(router, kInputs)}})};
    for (const char* name : {"MXFP4", "FP8 by 128", "4 bits by 16"}) {
      mixture.experts.push_back(
          {backend.load_matrix(mixed_source(true)),
           backend.load_matrix(
               {.parts = {random_quantized(scheme_named(name), kInputs, kOutputs, 1)}})});
    }
    backend.reserve_for(mixture, 7);
    const auto rows = rig.rows(inputs, kInputs);
    backend.mix_experts(*rows, {}, mixture, Write::replace, *rows);
    return rig.read(*rows);
  };
  EXPECT_LT(worst_row_error(solve(BackendRig(GetParam())), solve(BackendRig(kReference)), kInputs),
            kTolerance);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Quantized, testing::ValuesIn(supported_isas()), isa_name);

TEST(QuantizedLoading, KeepsTheSchemesSizeWithoutReadingARow) {
  ThreadPool pool(1);
  for (const auto& [name, scheme] : kSchemes) {
    const auto backend = make_cpu_backend(pool, {.measure_only = true});
    const MatrixPart part = QuantizedMatrix{.scheme = scheme, .rows = 64, .columns = 4096};
    backend->load_matrix({.parts = {part}});
    EXPECT_NEAR(backend->memory_use().weights, part.bytes(), part.bytes() / 50.0) << name;
  }
}

TEST(QuantizedLoading, NamesTheTensorOfANanScale) {
  QuantizedMatrix matrix = random_quantized(scheme_named("Q4_0"), 100, 64, 1);
  matrix.read_row = [](int row, QuantizedRow& to) { to.scales[1] = row == 77 ? NAN : 1; };
  for (const std::string& name : every_backend()) {
    try {
      BackendRig(name).backend->load_matrix({.parts = {matrix}});
      ADD_FAILURE() << name;
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "a: b has a scale that is NaN or infinite");
    }
  }
}

TEST(QuantizedLoading, RefusesToQuantizeBrokenFloats) {
  for (const WeightFormat format : {WeightFormat::int8, WeightFormat::mxfp6, WeightFormat::int4}) {
    for (const float broken : {NAN, INFINITY, -1e30F}) {
      Values weights(40, 1);
      weights[35] = broken;
      const MatrixSource source = {.parts = {matrix_of(weights, 40)}, .format = format};
      EXPECT_THROW(BackendRig("portable").backend->load_matrix(source), Error) << name_of(format);
    }
  }
}

}  // namespace
}  // namespace tokenmill
