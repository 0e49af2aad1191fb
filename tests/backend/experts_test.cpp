#include "backend/backend_rig.h"

namespace tokenmill {
namespace {

constexpr int kWidth = 44;
constexpr int kInnerWidth = 20;
constexpr int kSharedWidth = 52;

Routing routing_of(int variant) {
  return {.experts = 6,
          .chosen = 2 + variant % 2,
          .scoring = static_cast<Scoring>(variant % 2),
          .renormalizes = true,
          .shared = static_cast<SharedExpert>(variant % 3)};
}

// Random experts behind a norm, run in place.
class RandomMixture {
 public:
  RandomMixture(const BackendRig& rig, const Routing& routing, WeightFormat format)
      : rig_(rig), gains_(rig.backend->load_vector(random_values(kWidth, 1))) {
    mixture.routing = routing;
    mixture.router = load({.float_inputs = true}, routing.logit_count(), kWidth);
    const int shared = routing.shared == SharedExpert::none ? 0 : 1;
    for (int index = 0; index < routing.experts + shared; ++index) {
      const int inner = index < routing.experts ? kInnerWidth : kSharedWidth;
      mixture.experts.push_back(
          {load({.format = format, .gated = true, .activation = Activation::silu}, 2 * inner,
                kWidth),
           load({.format = format}, kWidth, inner)});
    }
  }

  Values run(std::span<const float> inputs, const Write& write = Write::replace) const {
    rig_.backend->reserve_for(mixture, std::ssize(inputs) / kWidth);
    const auto rows = rig_.rows({inputs.begin(), inputs.end()}, kWidth);
    rig_.backend->mix_experts(*rows, {gains_.get(), 1e-5F}, mixture, write, *rows);
    return rig_.read(*rows);
  }

  Mixture mixture;

 private:
  std::unique_ptr<Matrix> load(MatrixSource source, int rows, int columns) {
    const Values weights = random_values(rows * columns, ++seed_, 0.15);
    source.parts = {matrix_of(weights, columns)};
    return rig_.backend->load_matrix(source);
  }

  const BackendRig& rig_;
  std::unique_ptr<Vector> gains_;
  int seed_ = 1;
};

using Experts = EveryIsa;

TEST_P(Experts, MatchTheReference) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  const Values inputs = random_values(19 * kWidth, 0);
  int variant = 0;
  for (const WeightFormat format : kWeightFormats) {
    const Routing routing = routing_of(++variant);
    const Write write{.adds = variant % 2 == 0, .scale = 2};
    EXPECT_LT(worst_row_error(RandomMixture(rig, routing, format).run(inputs, write),
                              RandomMixture(reference, routing, format).run(inputs, write), kWidth),
              1.5 * tolerance_of(format))  // An expert rounds its inputs twice.
        << name_of(format);
  }
}

TEST_P(Experts, RowsDoNotDependOnTheBatchOrTheThreads) {
  const BackendRig one_thread(GetParam(), 1);
  const BackendRig three_threads(GetParam(), 3);
  const Values inputs = random_values(40 * kWidth, 0);
  int variant = 0;
  for (const WeightFormat format : kWeightFormats) {
    const Routing routing = routing_of(++variant);
    const Values wanted = RandomMixture(three_threads, routing, format).run(inputs);
    const RandomMixture alone(one_thread, routing, format);
    for (const int rows : {1, 2, 7, 13}) {
      EXPECT_TRUE(same_bits(alone.run(std::span(inputs).last(rows * kWidth)),
                            std::span(wanted).last(rows * kWidth)))
          << name_of(format) << ", " << rows << " rows";
    }
  }
}

TEST_P(Experts, ThoseNotChosenPlayNoPart) {
  const BackendRig rig(GetParam());
  Routing routing = routing_of(0);
  routing.correction = {0, 0, 0, -9, 0, 0};
  RandomMixture experts(rig, routing, WeightFormat::f32);
  const Values inputs = random_values(20 * kWidth, 0);
  const Values wanted = experts.run(inputs);
  const Values broken(kWidth * kInnerWidth, NAN);
  experts.mixture.experts[3].down = rig.backend->load_matrix({{matrix_of(broken, kInnerWidth)}});
  EXPECT_TRUE(same_bits(experts.run(inputs), wanted));
}

TEST_P(Experts, ABrokenRowSpoilsOnlyItself) {
  const BackendRig rig(GetParam());
  const RandomMixture experts(rig, routing_of(1), WeightFormat::mxfp6);
  Values inputs = random_values(9 * kWidth, 0);
  const Values clean = experts.run(inputs);
  inputs[0] = NAN;
  const Values spoiled = experts.run(inputs);
  EXPECT_TRUE(std::isnan(spoiled[0]));
  EXPECT_TRUE(same_bits(std::span(spoiled).subspan(kWidth), std::span(clean).subspan(kWidth)));
}

struct HeadsShape {
  int heads;
  int inputs;
  int outputs;
  int rows;
};

Values per_head(const BackendRig& rig, const HeadsShape& shape, WeightFormat format) {
  const Values weights = random_values(shape.heads * shape.inputs * shape.outputs, 1);
  std::vector<std::unique_ptr<Matrix>> matrices;
  for (int head = 0; head < shape.heads; ++head) {
    const FloatMatrix part =
        matrix_of(weights, shape.inputs).slice(head * shape.outputs, shape.outputs);
    matrices.push_back(rig.backend->load_matrix({.parts = {part}, .format = format}));
  }
  const int width = shape.heads * shape.inputs;
  const auto out = rig.backend->make_activations(shape.rows, shape.heads * shape.outputs);
  rig.backend->linear_per_head(*rig.rows(random_values(shape.rows * width, 2), width), matrices,
                               *out);
  return rig.read(*out);
}

using PerHead = EveryIsa;

// Also with rows too many for one pass, and with passes too many for one job.
TEST_P(PerHead, MatchesTheReference) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  const auto expect_match = [&](const HeadsShape& shape, WeightFormat format) {
    EXPECT_LT(worst_row_error(per_head(rig, shape, format), per_head(reference, shape, format),
                              shape.heads * shape.outputs),
              tolerance_of(format))
        << name_of(format) << ", " << shape.heads << " heads";
  };
  for (const WeightFormat format : kWeightFormats) expect_match({3, 20, 35, 14}, format);
  expect_match({1, 2100, 16, 53}, WeightFormat::f32);
  expect_match({520, 2, 1, 2}, WeightFormat::f32);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Experts, testing::ValuesIn(supported_isas()), isa_name);
INSTANTIATE_TEST_SUITE_P(Cpu, PerHead, testing::ValuesIn(supported_isas()), isa_name);

}  // namespace
}  // namespace tokenmill
