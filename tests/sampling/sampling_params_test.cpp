#include "sampling/sampling_params.h"

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <utility>

#include "base/error.h"

namespace tokenmill {
namespace {

constexpr int kVocabulary = 100;
using Tokens = std::vector<TokenId>;

std::string refused_field(const SamplingParams& params, int max_logprobs = 20) {
  try {
    validate(params, kVocabulary, max_logprobs);
    return "";
  } catch (const InvalidRequest& refusal) {
    EXPECT_NE(std::string(refusal.what()).find(refusal.field()), std::string::npos);
    return refusal.field();
  }
}

TEST(SamplingParams, RefusalsNameTheField) {
  const std::vector<std::pair<std::string, SamplingParams>> cases = {
      {"temperature", {.temperature = -0.1}},
      {"temperature", {.temperature = NAN}},
      {"temperature", {.temperature = INFINITY}},
      {"top_p", {.top_p = 0}},
      {"top_p", {.top_p = 1.01}},
      {"top_k", {.top_k = -2}},
      {"min_p", {.min_p = 1.5}},
      {"presence_penalty", {.presence_penalty = -2.1}},
      {"frequency_penalty", {.frequency_penalty = NAN}},
      {"repetition_penalty", {.repetition_penalty = 0}},
      {"logit_bias", {.logit_bias = {{-7, 1}}}},
      {"logit_bias", {.logit_bias = {{kVocabulary, 1}}}},
      {"logit_bias", {.logit_bias = {{1, NAN}}}},
      {"allowed_token_ids", {.allowed_token_ids = Tokens{}}},
      {"allowed_token_ids", {.allowed_token_ids = Tokens{kVocabulary}}},
      {"allowed_token_ids", {.allowed_token_ids = Tokens{2}, .min_tokens = 1, .eos_token_id = 2}},
      {"max_tokens", {.max_tokens = -1}},
      {"min_tokens", {.min_tokens = -1}},
      {"min_tokens", {.max_tokens = 3, .min_tokens = 4}},
      {"stop_token_ids", {.stop_token_ids = {-7}}},
      {"logprobs", {.logprobs = 21}},
      {"logprobs", {.logprobs = kAllLogprobs}},
      {"prompt_logprobs", {.prompt_logprobs = -2}},
  };
  for (const auto& [field, params] : cases) EXPECT_EQ(refused_field(params), field);
}

TEST(SamplingParams, TheEdgesOfEachRangeAreValid) {
  EXPECT_EQ(refused_field({.temperature = 0, .top_p = 1e-300, .top_k = -1, .min_p = 1}), "");
  EXPECT_EQ(refused_field({.presence_penalty = -2, .frequency_penalty = 2}), "");
  EXPECT_EQ(refused_field({.max_tokens = 0, .stop_token_ids = {0, 99}, .logprobs = 20}), "");
  EXPECT_EQ(refused_field({.logprobs = kAllLogprobs}, kAllLogprobs), "");
}

}  // namespace
}  // namespace tokenmill
