#include "sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "sampling/plain_sampler.h"
#include "sampling/random_draw.h"

namespace tokenmill {
namespace {

constexpr double kLastDraw = 1 - 0x1p-53;

struct Case {
  std::vector<float> logits;
  SamplingParams params;
  std::vector<TokenId> prompt;
  std::vector<TokenId> output;
  std::vector<uint32_t> mask;

  Sample sample(Sampler& sampler, double uniform) const {
    LogitRules rules(params, prompt);
    for (const TokenId token : output) rules.record_output(token);
    std::vector<float> row = logits;
    return sampler.sample(row, params, rules, {uniform, mask, true});
  }

  TokenId token(double uniform) const {
    Sampler sampler(LogprobsMode::raw_logprobs);
    return sample(sampler, uniform).token;
  }

  std::vector<float> masked() const {
    std::vector<float> row = logits;
    for (size_t token = 0; token < row.size() && !mask.empty(); ++token) {
      if ((mask[token / 32] & 1U << token % 32) == 0) row[token] = -INFINITY;
    }
    return row;
  }

  std::vector<double> raw() const {
    const std::vector<float> row = masked();
    return {row.begin(), row.end()};
  }

  std::vector<double> processed() const { return plain::process(masked(), params, prompt, output); }
};

// Rows from flat to peaked, some full of ties, with every rule on or off.
Case random_case(std::mt19937& random) {
  const auto one_of = [&]<class T>(std::initializer_list<T> values) {
    return values.begin()[random() % values.size()];
  };
  Case result;
  const int size = one_of({20, 127, 128, 129, 700, 2500, 6001});
  std::normal_distribution<float> normal(0, one_of({0.01F, 1.F, 4.F}));
  const bool has_ties = random() % 4 == 0;
  for (int i = 0; i < size; ++i) {
    result.logits.push_back(has_ties ? std::round(normal(random) * 2) / 2 : normal(random));
  }
  const auto tokens = [&](int count) {
    std::vector<TokenId> list(count);
    for (TokenId& token : list) token = static_cast<TokenId>(random() % size);
    return list;
  };
  const auto best =
      static_cast<TokenId>(std::ranges::max_element(result.logits) - result.logits.begin());
  result.prompt = tokens(8);
  result.output = {result.prompt[0], best, tokens(1)[0], best};
  result.params = {.temperature = one_of({0., 0.003, 0.7, 1., 1., 1.9}),
                   .top_p = one_of({1., 1., 0.0137, 0.5137, 0.9137, 0.9913}),
                   .top_k = one_of({0, -1, 0, 1, 5, 40, 1000, 1'000'000}),
                   .min_p = one_of({0., 0., 0., 0.001, 0.2, 1.}),
                   .presence_penalty = one_of({0., 0., 1.5, -0.5}),
                   .frequency_penalty = one_of({0., 0., 0.75, -2.}),
                   .repetition_penalty = one_of({1., 1., 1.25, 0.5}),
                   .min_tokens = one_of({0, 4, 5}),
                   .eos_token_id = best,
                   .stop_token_ids = tokens(2),
                   .logprobs = one_of({0, 1, 20, kAllLogprobs})};
  if (random() % 4 == 0) result.params.logit_bias = {{3, 2.5F}, {best, -1000}};
  if (random() % 4 == 0) result.params.allowed_token_ids = tokens(30);
  if (random() % 3 == 0) {
    // The first three are about to be completed, and the others are not.
    const TokenId third = result.output[2];
    result.params.bad_words = {{1}, {best, 2}, {third, best, 4}, {third, 5}, {0, best, 6, 7, 8, 9}};
  }
  if (random() % 3 == 0) {
    for (int token = 0; token < size; token += 32) {
      const auto half_of_the_bits = random();
      result.mask.push_back(half_of_the_bits | random());
    }
    result.mask.back() &= ~0U >> (-size & 31);
  }
  return result;
}

void expect_entry(const TokenLogprob& entry, const std::vector<double>& values,
                  const std::vector<TokenId>& order) {
  ASSERT_EQ(order[entry.rank - 1], entry.token);
  const double expected = values[entry.token];
  if (std::isinf(expected)) {
    ASSERT_EQ(entry.logprob, expected);
  } else {
    ASSERT_NEAR(entry.logprob, expected, 2e-4 + 2e-6 * std::abs(expected));
  }
}

void expect_logprobs(const Case& test, LogprobsMode mode, const Sample& sample) {
  using enum LogprobsMode;
  std::vector<double> values = test.raw();
  if (mode == processed_logits || mode == processed_logprobs) values = test.processed();
  const std::vector<TokenId> order = plain::ranking(values);
  if (mode == raw_logprobs || mode == processed_logprobs) values = plain::log_softmax(values);

  const PositionLogprobs& logprobs = *sample.logprobs;
  ASSERT_EQ(logprobs.chosen.token, sample.token);
  expect_entry(logprobs.chosen, values, order);
  const int asked = *test.params.logprobs;
  ASSERT_EQ(std::ssize(logprobs.top), asked == kAllLogprobs ? std::ssize(values) : asked);
  for (int i = 0; i < std::ssize(logprobs.top) && !testing::Test::HasFailure(); ++i) {
    ASSERT_EQ(logprobs.top[i].rank, i + 1);
    expect_entry(logprobs.top[i], values, order);
  }
}

void expect_token(const Case& test, double uniform, TokenId token) {
  const std::vector<double> logprobs = plain::log_softmax(test.processed());
  if (test.params.temperature == 0) {
    ASSERT_EQ(token, plain::ranking(logprobs)[0]);
    return;
  }
  ASSERT_TRUE(std::isfinite(logprobs[token]));
  double before = 0;
  for (TokenId other = 0; other < token; ++other) before += std::exp(logprobs[other]);
  ASSERT_LE(before, uniform + 1e-5);
  ASSERT_GE(before + std::exp(logprobs[token]), uniform - 1e-5);
}

TEST(Sampler, AgreesWithAPlainImplementation) {
  using enum LogprobsMode;
  std::mt19937 random(1);
  for (const LogprobsMode mode : {raw_logprobs, raw_logits, processed_logprobs, processed_logits}) {
    Sampler sampler(mode);
    for (int round = 0; round < 150 && !HasFailure(); ++round) {
      SCOPED_TRACE(testing::Message() << "mode " << static_cast<int>(mode) << ", round " << round);
      const Case test = random_case(random);
      const double uniform = round % 10 == 0 ? kLastDraw : uniform_draw(5, 0, round);
      const Sample sample = test.sample(sampler, uniform);
      expect_token(test, uniform, sample.token);
      expect_logprobs(test, mode, sample);
      EXPECT_NEAR(sample.likelihood, plain::log_softmax(test.raw())[sample.token], 2e-4);
    }
  }
}

// Pearson's statistic, in standard deviations above its mean.
template <class Draw>
double chi_square_excess(const Case& test, const std::vector<double>& logprobs, const Draw& draw) {
  constexpr int kDraws = 30'000;
  Sampler sampler(LogprobsMode::raw_logprobs);
  std::vector<int> counts(logprobs.size());
  for (int i = 0; i < kDraws; ++i) ++counts[test.sample(sampler, draw(i)).token];
  double statistic = 0;
  int freedom = -1;
  for (size_t token = 0; token < counts.size(); ++token) {
    const double expected = kDraws * std::exp(logprobs[token]);
    if (expected == 0 && counts[token] == 0) continue;
    statistic += std::pow(counts[token] - expected, 2) / expected;
    ++freedom;
  }
  return (statistic - freedom) / std::sqrt(2 * freedom);
}

TEST(Sampler, FrequenciesPassAChiSquareTest) {
  Case test;
  for (int i = 0; i < 300; ++i) test.logits.push_back(1.5F * std::sin(static_cast<float>(i * i)));
  const auto by_position = [](int i) { return uniform_draw(77, 0, i); };
  const auto by_seed = [](int i) { return uniform_draw(i, 0, 9); };
  for (const SamplingParams& params :
       {SamplingParams{}, SamplingParams{.temperature = 0.8, .top_p = 0.9},
        SamplingParams{.temperature = 1.3, .top_p = 0.8, .top_k = 40, .min_p = 0.1}}) {
    test.params = params;
    const std::vector<double> exact = plain::log_softmax(test.processed());
    EXPECT_LT(std::abs(chi_square_excess(test, exact, by_position)), 3.5);
    EXPECT_LT(std::abs(chi_square_excess(test, exact, by_seed)), 3.5);
  }

  test.params = {.bad_words = {{0}, {2}}};
  test.mask = std::vector<uint32_t>(10, 0x0f0f0f0f);
  EXPECT_LT(std::abs(chi_square_excess(test, plain::log_softmax(test.processed()), by_seed)), 3.5);

  test.params = {};
  const std::vector<double> exact = plain::log_softmax(test.processed());
  test.params.temperature = 1.15;
  EXPECT_GT(chi_square_excess(test, exact, by_position), 3.5) << "the test must see a wrong scale";
}

TEST(Sampler, TinyTemperatureOrTopPGivesTheGreedyToken) {
  Case test{.logits = std::vector<float>(1000, 0.1F)};
  test.logits[700] = test.logits[900] = std::nextafter(0.1F, 1.F);
  for (const SamplingParams& params :
       {SamplingParams{.temperature = 1e-7}, SamplingParams{.temperature = 1e-40},
        SamplingParams{.top_p = 1e-9}, SamplingParams{.top_p = 1e-300}}) {
    test.params = params;
    for (const double uniform : {0., 0.5, kLastDraw}) EXPECT_EQ(test.token(uniform), 700);
  }
}

TEST(Sampler, ExtremeValuesStillGiveAnAllowedToken) {
  Case test{.logits = {3e38F, -3e38F, 0, 2, -2, 1}, .prompt = {0, 1, 2, 3, 4}};
  for (const double extreme : {1e-300, 1e300}) {
    for (const double top_p : {1., 0.5, 1 - 1e-16}) {
      test.params = {.temperature = std::max(extreme, 0.001),
                     .top_p = top_p,
                     .min_p = 1e-300,
                     .repetition_penalty = extreme,
                     .allowed_token_ids = std::vector<TokenId>{1, 3, 4}};
      for (const double uniform : {0., kLastDraw}) {
        EXPECT_EQ(std::ranges::count(*test.params.allowed_token_ids, test.token(uniform)), 1);
      }
    }
  }
}

TEST(Sampler, RefusesARowThatIsNotFiniteOrHasNoTokenLeft) {
  Sampler sampler(LogprobsMode::raw_logprobs);
  for (const float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
    Case test{.logits = std::vector<float>(300)};
    test.logits[257] = bad;
    EXPECT_THROW(test.token(0.5), Error);
    EXPECT_THROW(sampler.score(test.logits, 0, 1), Error);
  }
  const Case all_banned{.logits = {1, 2}, .params = {.min_tokens = 1, .stop_token_ids = {0, 1}}};
  EXPECT_THROW(all_banned.token(0.5), Error);
}

TEST(Sampler, AGrammarEndsDespiteMinTokensOrIgnoreEosOnlyWhenItMust) {
  for (SamplingParams params :
       {SamplingParams{.min_tokens = 9}, SamplingParams{.ignore_eos = true}}) {
    params.temperature = 0;
    params.eos_token_id = 1;
    EXPECT_EQ((Case{.logits = {9, 5, 1}, .params = params, .mask = {0b110}}.token(0)), 2);
    EXPECT_EQ((Case{.logits = {9, 5, 1}, .params = params, .mask = {0b010}}.token(0)), 1);
  }
}

TEST(RandomDraw, IsSplitMix64AndChoicesContinueTheSeed) {
  // The first outputs of the published generator, from state 0.
  EXPECT_EQ(split_mix(0, 0), 0xe220a8397b1dcdaf);
  EXPECT_EQ(split_mix(0, 1), 0x6e789e6aa1b965f4);
  EXPECT_EQ(uniform_draw(5, 2, 9), uniform_draw(7, 0, 9));
  EXPECT_NE(uniform_draw(5, 0, 9), uniform_draw(5 + (uint64_t{1} << 40), 0, 9));
}

}  // namespace
}  // namespace tokenmill
