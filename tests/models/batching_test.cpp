// A sequence's logits are the same bits alone and in any company, for every family and format.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "backend/cpu/cpu_backend.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

using Results = std::vector<std::vector<float>>;  // By sequence.

constexpr std::array kKvFormats = {KvFormat::f32, KvFormat::f16, KvFormat::bf16, KvFormat::mxint8};

// The first crosses a segment of the attention sum, and the second has every row's logits read.
std::vector<LogitsCase> make_sequences(const std::string& model) {
  std::vector<LogitsCase> sequences(3, plain_case(model));
  const auto cut = [&](LogitsCase& sequence, int first, int count) {
    sequence.tokens = std::vector(&sequence.tokens[first], &sequence.tokens[first + count]);
    sequence.positions = {count - 1};
  };
  cut(sequences[1], 100, 70);
  sequences[1].positions.resize(70);
  std::iota(sequences[1].positions.begin(), sequences[1].positions.end(), 0);
  cut(sequences[2], 200, 5);
  return sequences;
}

// Each step takes a chunk of random size, perhaps none or one, from each unfinished sequence.
Results run_together(Model& model, Backend& backend, const std::vector<LogitsCase>& sequences,
                     const RunOptions& options, std::mt19937& random) {
  const CacheSpec spec{
      .shape = model.cache_shape(), .format = options.kv_format, .page_tokens = 32};
  const int pages = pages_for(sequences.front(), spec);
  const auto cache = backend.make_cache(spec, pages * sequences.size(), kTestLimits);
  constexpr std::array kChunks = {0, 1, 1, 3, 17, 70};

  Results results(sequences.size());
  std::vector<int> done(sequences.size());
  const auto left = [&](size_t i) {
    return static_cast<int>(sequences[i].tokens.size()) - done[i];
  };
  while (left(0) + left(1) + left(2) > 0) {
    StepPlan plan;
    std::vector<size_t> owners;  // Of the logit rows.
    for (size_t i = 0; i < sequences.size(); ++i) {
      const int rows = std::min(kChunks[random() % kChunks.size()], left(i));
      if (rows == 0) continue;
      add_span(sequences[i], done[i], rows, spec, pages * (i + 1), plan);
      owners.resize(plan.logit_rows.size(), i);
      done[i] += rows;
    }
    if (plan.tokens.empty()) continue;
    const std::vector<float> step = run_step(model, plan, *cache, options.reads_states);
    for (size_t row = 0; row < owners.size(); ++row) {
      const size_t width = step.size() / owners.size();
      std::copy_n(&step[row * width], width, std::back_inserter(results[owners[row]]));
    }
  }
  return results;
}

class Batching : public testing::TestWithParam<std::string> {
 protected:
  // Alone on one thread, and together on three.
  void expect_same_bits(const std::string& isa, std::optional<WeightFormat> quantization,
                        std::span<const KvFormat> kv_formats) {
    static ThreadPool one_thread(1);
    static ThreadPool three_threads(3);
    const CpuBackendOptions options{.isa = isa, .allow_bf16_inputs = true};
    const auto quiet = make_cpu_backend(one_thread, options);
    const auto busy = make_cpu_backend(three_threads, options);
    const LoadOptions load{.quantization = quantization, .limits = kTestLimits};
    const auto alone = load_model(config, *quiet, load).model;
    const auto together = load_model(config, *busy, load).model;

    for (const KvFormat kv_format : kv_formats) {
      const RunOptions run_options{.kv_format = kv_format,
                                   .reads_states = config.task != ModelTask::generate};
      Results expected;
      for (const LogitsCase& input : sequences) {
        expected.push_back(run(*alone, *quiet, input, run_options));
      }
      EXPECT_TRUE(run_together(*together, *busy, sequences, run_options, random) == expected)
          << isa << ", weights " << (quantization ? name_of(*quantization) : "as stored")
          << ", cache " << name_of(kv_format);
    }
  }

  std::vector<LogitsCase> sequences = make_sequences(GetParam());
  // The last case is the one with a window, if any has one.
  ModelConfig config = cases_of(GetParam()).back().config();
  std::mt19937 random{1};
};

INSTANTIATE_TEST_SUITE_P(Families, Batching, testing::ValuesIn(decoder_fixtures()),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST_P(Batching, ChangesNoBit) {
  const std::vector<std::string> isas = supported_isas();
  expect_same_bits(isas.front(), std::nullopt, kKvFormats);
  expect_same_bits(isas.front(), WeightFormat::int8, kKvFormats);
  expect_same_bits(isas.front(), WeightFormat::mxfp6, kKvFormats);
  // The back end's own tests cover the other instruction sets in full.
  const size_t turn = std::hash<std::string>()(GetParam());
  expect_same_bits(isas[turn % isas.size()], WeightFormat::mxfp6, std::span(kKvFormats).last(1));
}

}  // namespace
}  // namespace tokenmill
