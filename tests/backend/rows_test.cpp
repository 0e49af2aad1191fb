#include <gmock/gmock.h>

#include "backend/backend_rig.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

// Every back end against figures that none of them made.
using Rows = EveryIsa;

Values activated(const BackendRig& rig, Activation activation, const Values& inputs) {
  const Values one = {1};
  const auto matrix =
      rig.backend->load_matrix({.parts = {matrix_of(one, 1)}, .activation = activation});
  const auto out = rig.backend->make_activations(std::ssize(inputs), 1);
  rig.backend->linear(*rig.rows(inputs, 1), Norm{}, *matrix, Write::replace, *out);
  return rig.read(*out);
}

TEST_P(Rows, ActivationsHaveTheirKnownValues) {
  const BackendRig rig(GetParam());
  const std::pair<Activation, Values> known[] = {
      {Activation::none, {-2, 0, 1}},
      {Activation::silu, {-0.2384058, 0, 0.7310586}},
      {Activation::gelu, {-0.0455003, 0, 0.8413447}},
      {Activation::gelu_tanh, {-0.0454023, 0, 0.8411920}},
      {Activation::quick_gelu, {-0.0643414, 0, 0.8457958}},
      {Activation::relu, {0, 0, 1}},
      {Activation::tanh, {-0.9640276, 0, 0.7615942}}};
  for (const auto& [activation, values] : known) {
    EXPECT_THAT(activated(rig, activation, {-2, 0, 1}), Pointwise(FloatNear(5e-7), values));
    EXPECT_TRUE(std::isnan(activated(rig, activation, {NAN})[0]));
  }
}

TEST_P(Rows, ActivationsHoldOverTheirWholeRange) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  Values inputs = {-1e30, -1e4, -100, -1e-30, 100, 1e4, 1e30};
  for (int i = -400; i <= 400; ++i) inputs.push_back(i / 37.0F);
  for (const Activation activation : kActivations) {
    const Values got = activated(rig, activation, inputs);
    const Values wanted = activated(reference, activation, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_NEAR(got[i], wanted[i], 5e-7 * std::max(1.0F, std::abs(wanted[i])))
          << "activation " << static_cast<int>(activation) << " at " << inputs[i];
    }
  }
}

TEST_P(Rows, LayerNormWorksInPlaceAndFarFromZero) {
  const BackendRig rig(GetParam());
  const auto gains = rig.backend->load_vector(Values{1, 2, 3, 4, 5});
  const auto bias = rig.backend->load_vector(Values{0, 0, 0.5, 0, -1});
  // Each row's variance is 2.
  const auto rows = rig.rows({1, 2, 3, 4, 5, 10005, 10004, 10003, 10002, 10001}, 5);
  rig.backend->normalize(*rows, {gains.get(), 2, true, bias.get()}, Write::replace, *rows);
  EXPECT_THAT(rig.read(*rows),
              Pointwise(FloatNear(1e-6), Values{-1, -1, 0.5, 2, 4, 1, 1, 0.5, -2, -6}));
}

TEST_P(Rows, AResultIsScaledThenCappedThenAdded) {
  const BackendRig rig(GetParam());
  const auto gains = rig.backend->load_vector(Values{1, -1000});
  const auto out = rig.rows({10, 20}, 2);
  rig.backend->normalize(*rig.rows({7, 7}, 2), {gains.get()},
                         {.adds = true, .scale = 3, .soft_cap = 3}, *out);
  EXPECT_THAT(rig.read(*out), Pointwise(FloatNear(2e-6), Values{10 + 3 * 0.7615942, 17}));
}

TEST_P(Rows, LookupsFromSeveralTablesAddUp) {
  const BackendRig rig(GetParam());
  const Values words = {1, 2, 3, 4, 5, 6};
  const Values types = {100, 200, 300, 400};
  const auto out = rig.backend->make_activations(3, 2);
  rig.backend->look_up(*rig.backend->load_matrix({{matrix_of(words, 2)}}), std::array{2, 0, 1},
                       {.scale = 2}, *out);
  rig.backend->look_up(*rig.backend->load_matrix({{matrix_of(types, 2)}}), std::array{1, 1, 0},
                       Write::add, *out);
  EXPECT_THAT(rig.read(*out), ElementsAre(310, 412, 302, 404, 106, 208));
}

TEST_P(Rows, AreGatheredInAnyOrderAndCopiedIntoPlace) {
  const BackendRig rig(GetParam());
  const auto from = rig.rows({1, 2, 3, 4, 5, 6}, 2);
  const auto to = rig.backend->make_activations(4, 2);
  rig.backend->gather(*from, std::array{2, 0, 0, 0}, *to);
  rig.backend->copy_rows(*from, 1, 2, *to, 1);
  EXPECT_THAT(rig.read(*to), ElementsAre(5, 6, 3, 4, 5, 6, 1, 2));
}

INSTANTIATE_TEST_SUITE_P(All, Rows, testing::ValuesIn(every_backend()), isa_name);

}  // namespace
}  // namespace tokenmill
