#include "backend/backend_rig.h"

namespace tokenmill {
namespace {

// No part ends where a vector does, and the inputs end in half a pair.
constexpr int kInputs = 301;
constexpr std::array kPartOutputs = {37, 6, 27};
constexpr int kStackedOutputs = 70;

// For each adapter, its rank in each part, or 0. The last is as good as none.
constexpr std::array<std::array<int, 3>, 4> kRanks = {{{16, 16, 16}, {3, 0, 41}, {0, 1, 0}, {}}};
constexpr int kNone = kRanks.size();

// A stacked matrix behind a norm, with the adapters above.
class AdaptedMatrix {
 public:
  AdaptedMatrix(const BackendRig& rig, WeightFormat format, bool gated)
      : rig_(rig),
        outputs_(kStackedOutputs / (gated ? 2 : 1)),
        gains_(rig.backend->load_vector(random_values(kInputs, 1))) {
    static const Values kWeights = random_values(kStackedOutputs * kInputs, 2, 0.05);
    matrix_ = rig.backend->load_matrix({.parts = {matrix_of(kWeights, kInputs)},
                                        .format = format,
                                        .gated = gated,
                                        .activation = Activation::gelu});
    for (const auto& ranks : kRanks) adapters_.push_back(load_adapter(ranks));
    adapters_.emplace_back();
  }

  int outputs() const { return outputs_; }

  Values run(std::span<const float> inputs, std::span<const int> adapter_of_row) const {
    const auto in = rig_.rows({inputs.begin(), inputs.end()}, kInputs);
    const auto out = rig_.backend->make_activations(std::ssize(inputs) / kInputs, outputs_);
    std::vector<const Adapter*> by_row;
    for (const int index : adapter_of_row) by_row.push_back(adapters_[index].get());
    rig_.backend->use_adapters(by_row);
    rig_.backend->linear(*in, {gains_.get(), 1e-5F}, *matrix_, Write::replace, *out);
    rig_.backend->use_adapters({});
    return rig_.read(*out);
  }

 private:
  std::unique_ptr<Adapter> load_adapter(const std::array<int, 3>& ranks) const {
    static const Values kValues = random_values(50 * kInputs, 3, 0.1);
    std::vector<LowRankUpdate> updates;
    for (int part = 0, first = 0; part < 3; first += kPartOutputs[part++]) {
      if (ranks[part] == 0) continue;
      updates.push_back(
          {.matrix = matrix_.get(),
           .first_output = first,
           .down = matrix_of(kValues, kInputs).slice(part + std::ssize(adapters_), ranks[part]),
           .up = matrix_of(kValues, ranks[part]).slice(first, kPartOutputs[part]),
           .scale = 1.5F + part});
    }
    return rig_.backend->load_adapter(updates);
  }

  const BackendRig& rig_;
  int outputs_;
  std::unique_ptr<Vector> gains_;
  std::unique_ptr<Matrix> matrix_;
  std::vector<std::unique_ptr<Adapter>> adapters_;
};

std::vector<int> random_adapters(int rows) {
  std::mt19937 random(rows);
  std::vector<int> adapters(rows);
  for (int& index : adapters) index = random() % (kNone + 1);
  return adapters;
}

using LowRank = EveryIsa;

TEST_P(LowRank, MatchesTheReference) {
  const BackendRig rig(GetParam());
  const BackendRig reference(kReference);
  const Values inputs = random_values(15 * kInputs, 0);
  const std::vector<int> adapters = random_adapters(15);
  for (const WeightFormat format : kWeightFormats) {
    for (const bool gated : {false, true}) {
      const AdaptedMatrix matrix(rig, format, gated);
      const Values wanted = AdaptedMatrix(reference, format, gated).run(inputs, adapters);
      EXPECT_LT(worst_row_error(matrix.run(inputs, adapters), wanted, matrix.outputs()),
                tolerance_of(format))
          << name_of(format);
      EXPECT_GT(worst_row_error(matrix.run(inputs, {}), wanted, matrix.outputs()), 0.5);
    }
  }
}

// So many rows take two passes, and inputs that the threads share.
TEST_P(LowRank, RowsDoNotDependOnTheBatchOrTheThreads) {
  constexpr int kRows = 110;
  const BackendRig one_thread(GetParam(), 1);
  const BackendRig two_threads(GetParam(), 2);
  const Values inputs = random_values(kRows * kInputs, 0);
  const std::vector<int> adapters = random_adapters(kRows);
  for (const WeightFormat format : kWeightFormats) {
    const Values wanted = AdaptedMatrix(two_threads, format, false).run(inputs, adapters);
    const AdaptedMatrix alone(one_thread, format, false);
    for (int row = 0; row < kRows; row += 5) {
      const std::span<const int> own =
          std::span(adapters).subspan(row, adapters[row] == kNone ? 0 : 1);
      EXPECT_TRUE(same_bits(alone.run(std::span(inputs).subspan(row * kInputs, kInputs), own),
                            std::span(wanted).subspan(row * kStackedOutputs, kStackedOutputs)))
          << name_of(format) << ", row " << row;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, LowRank, testing::ValuesIn(supported_isas()), isa_name);

}  // namespace
}  // namespace tokenmill
