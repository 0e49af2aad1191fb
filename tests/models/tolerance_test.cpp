// The tolerances are worth something only if faults exceed them.

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <map>

#include "models/families.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

using ReadShape = DecoderShape (*)(const Config&);
using Fault = std::function<void(DecoderShape&)>;

float error_with(const Fault& fault, const LogitsCase& expected, ReadShape read = read_llama) {
  DecoderShape shape = read(Config(expected.config().json, "config.json"));
  fault(shape);
  const std::unique_ptr<Backend> backend = make_backend(backend_names().at(1));
  Checkpoint checkpoint(expected.folder);
  WeightLoader loader(checkpoint, *backend, {}, {});
  Decoder model(shape, loader, kTestLimits);
  return largest_difference(run(model, *backend, expected), expected.logits);
}

// Angles are relative, so starting later is the same as masking the first keys of every row.
float error_with_hidden_keys(int count) {
  LogitsCase expected = plain_case("tiny-llama");
  expected.tokens.erase(expected.tokens.begin(), expected.tokens.begin() + count);
  expected.logits.erase(expected.logits.begin(),
                        expected.logits.end() - expected.config().vocab_size);
  expected.positions = {expected.positions.back() - count};
  return error_with([](DecoderShape&) {}, expected);
}

TEST(Tolerance, IsExceededByAWrongMask) {
  EXPECT_LT(error_with_hidden_keys(0), kFloat32Tolerance);
  EXPECT_GT(error_with_hidden_keys(1), k16BitTolerance);
  EXPECT_GT(error_with_hidden_keys(kPageTokenMultiple), kMxfp6Tolerance);
}

TEST(Tolerance, IsExceededByAWrongScale) {
  const auto error_at = [](float factor) {
    return error_with([&](DecoderShape& shape) { shape.attention.scale *= factor; },
                      plain_case("tiny-llama"));
  };
  EXPECT_GT(error_at(1.001F), kFloat32Tolerance);
  // As if a head were hidden_size / num_attention_heads wide.
  EXPECT_GT(error_at(1.414F), kMxfp6Tolerance);
}

TEST(Tolerance, IsExceededByEveryOtherRotary) {
  const std::vector<LogitsCase> cases = cases_of("tiny-llama");
  const std::unique_ptr<Backend> backend = make_backend("reference");
  const auto plain = load_model(cases.front().config(), *backend, {.limits = kTestLimits}).model;
  const std::vector<float> unscaled = run(*plain, *backend, cases.back());
  for (size_t i = 1; i < cases.size(); ++i) {
    EXPECT_GT(largest_difference(cases[i].logits, unscaled), kMxfp6Tolerance) << cases[i].name;
    for (size_t other = 1; other < i; ++other) {
      EXPECT_GT(largest_difference(cases[i].logits, cases[other].logits), kInt8Tolerance)
          << cases[i].name << " " << cases[other].name;
    }
  }
}

const std::map<std::string, ReadShape> kReaders = {{"tiny-chatglm", read_chatglm},
                                                   {"tiny-deepseek-v2", read_deepseek_v2},
                                                   {"tiny-deepseek-v3", read_deepseek_v3},
                                                   {"tiny-gemma2", read_gemma2},
                                                   {"tiny-gemma3", read_gemma3},
                                                   {"tiny-glm", read_glm},
                                                   {"tiny-glm4", read_glm4},
                                                   {"tiny-gpt2", read_gpt2},
                                                   {"tiny-granite", read_granite},
                                                   {"tiny-mistral", read_mistral},
                                                   {"tiny-mixtral", read_mixtral},
                                                   {"tiny-phi3", read_phi3},
                                                   {"tiny-qwen2", read_qwen2},
                                                   {"tiny-qwen2-moe", read_qwen2_moe},
                                                   {"tiny-qwen3", read_qwen3},
                                                   {"tiny-qwen3-moe", read_qwen3_moe},
                                                   {"tiny-smollm3", read_smollm3}};

// By a factor of ten, in at least one of the model's cases.
void expect_caught(const std::string& model, const char* what, const Fault& fault) {
  const auto is_caught = [&](const LogitsCase& expected) {
    return error_with(fault, expected, kReaders.at(model)) > 10 * kFloat32Tolerance;
  };
  EXPECT_TRUE(std::ranges::any_of(cases_of(model), is_caught)) << model << ": " << what;
}

TEST(Tolerance, IsExceededInEveryFamilyByAWrongRotaryMaskOrScale) {
  for (const auto& [model, read] : kReaders) {
    expect_caught(model, "scale", [](DecoderShape& shape) {
      (shape.latent ? shape.latent->scale : shape.attention.scale) *= 1.02F;
    });
    if (!model.starts_with("tiny-deepseek")) {
      expect_caught(model, "mask", [](DecoderShape& shape) {
        int& window = shape.layers.front().window;
        window = window > 0 ? window + 1 : 200;
      });
    }
    if (model == "tiny-gpt2") continue;
    expect_caught(model, "rotary",
                  [](DecoderShape& shape) { shape.rotary.frequencies[1] *= 1.01F; });
  }
}

TEST(Tolerance, IsExceededWithoutAnyOneTraitOfAFamily) {
  using Shape = DecoderShape;
  expect_caught("tiny-chatglm", "pairs", [](Shape& s) { s.attention.pairs = RotaryPairs::halves; });
  expect_caught("tiny-gemma2", "score cap", [](Shape& s) { s.attention.soft_cap = 0; });
  expect_caught("tiny-gemma2", "logit cap", [](Shape& s) { s.logit_cap = 0; });
  expect_caught("tiny-gemma2", "gains", [](Shape& s) { s.norm.kind = NormKind::rms; });
  expect_caught("tiny-gemma3", "two rotaries", [](Shape& s) { s.sliding_rotary.reset(); });
  expect_caught("tiny-gpt2", "layer scale", [](Shape& s) { s.layers[1].score_gain = 1; });
  expect_caught("tiny-granite", "embedding", [](Shape& s) { s.embedding_scale = 1; });
  expect_caught("tiny-granite", "residual", [](Shape& s) { s.residual_scale = 1; });
  expect_caught("tiny-granite", "logits", [](Shape& s) { s.logit_scale = 1; });
  expect_caught("tiny-phi3", "long factors", [](Shape& s) { s.rotary.short_length = 4096; });
  expect_caught("tiny-smollm3", "no rotary", [](Shape& s) { s.layers[1].rotates = true; });
  expect_caught("tiny-mixtral", "sum", [](Shape& s) { s.experts.routing.renormalizes = false; });
  expect_caught("tiny-qwen2-moe", "gate",
                [](Shape& s) { s.experts.routing.shared = SharedExpert::whole; });
  expect_caught("tiny-deepseek-v2", "groups",
                [](Shape& s) { s.experts.routing.chosen_groups = s.experts.routing.groups; });
  expect_caught("tiny-deepseek-v3", "correction",
                [](Shape& s) { s.experts.has_correction = false; });
  expect_caught("tiny-deepseek-v3", "group score",
                [](Shape& s) { s.experts.routing.group_score = GroupScore::best; });
}

}  // namespace
}  // namespace tokenmill
