#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/options/parsing.h"

namespace tokenmill::options {
namespace {

using testing::HasSubstr;
using Speculation = EngineOptions::Speculation;
using enum Speculation::Method;

Speculation read(const char* json) {
  return parse({"--speculative-config", json}).engine.speculation;
}

TEST(SpeculativeConfig, TheMethodFollowsFromTheOtherKeys) {
  EXPECT_EQ(read("{}").method, Speculation().method);
  EXPECT_EQ(read(R"({"num_speculative_tokens": 3})").method, ngram);
  EXPECT_EQ(read(R"({"model": "[ngram]", "method": null})").method, ngram);
  EXPECT_EQ(read(R"({"model": "small"})").method, draft_model);
  EXPECT_EQ(read(R"({"model": "small", "num_speculative_tokens": 0})").method, none);
}

TEST(SpeculativeConfig, ReadsEveryKey) {
  const Speculation all = read(R"({"method": "draft_model", "model": "small", "revision": "v2",
      "quantization": "int8", "max_model_len": "2K", "num_speculative_tokens": 4, "adaptive": false,
      "disable_by_batch_size": 8, "draft_tensor_parallel_size": 1})");
  EXPECT_EQ(all.model, "small");
  EXPECT_EQ(all.revision, "v2");
  EXPECT_EQ(all.quantization, EngineOptions::Quantization::int8);
  EXPECT_EQ(all.max_model_len, 2048);
  EXPECT_EQ(all.num_speculative_tokens, 4);
  EXPECT_EQ(all.disable_by_batch_size, 8);
  EXPECT_FALSE(all.adaptive);
}

TEST(SpeculativeConfig, OneLookupLengthSetsBoth) {
  EXPECT_EQ(read(R"({"prompt_lookup_max": 7})").prompt_lookup_min, 7);
  EXPECT_EQ(
      parse({"--speculative-config.prompt_lookup_min", "9"}).engine.speculation.prompt_lookup_max,
      9);
}

TEST(SpeculativeConfig, RefusesByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"method": "eagle", "model": "x"})", "method eagle is not supported"},
      {R"({"method": "draft_model"})", "needs a model"},
      {R"({"method": "ngram", "model": "x"})", "takes no model"},
      {R"({"tokens": 3})", "--speculative-config.tokens is not supported"},
      {R"({"num_speculative_tokens": -1})", "num_speculative_tokens must be at least 0"},
      {R"({"num_speculative_tokens": "many"})", "num_speculative_tokens must be a whole number"},
      {R"({"prompt_lookup_min": 4, "prompt_lookup_max": 2})", "prompt_lookup_min (4)"},
      {R"({"model": "x", "quantization": "int3"})", "quantization int3 is not supported"},
      {R"({"draft_tensor_parallel_size": 2})", "draft_tensor_parallel_size must be at most 1"},
  };
  for (const auto& [json, message] : cases) {
    EXPECT_THAT(failure({"--speculative-config", json}), HasSubstr(message));
  }
}

}  // namespace
}  // namespace tokenmill::options
