#include <gmock/gmock.h>

#include "checkpoint/error_of.h"
#include "models/fixture.h"
#include "quant/block_formats.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

std::vector<float> values_of(const TestTensor& tensor) {
  const FloatType type = tensor.dtype == "BF16" ? FloatType::bf16 : FloatType::f16;
  std::vector<float> values(tensor.bytes.size() / size_of(type));
  decode_floats(type, reinterpret_cast<const std::byte*>(tensor.bytes.data()), values);
  return values;
}

class Loading : public testing::Test {
 protected:
  LoadedModel load(const ModelConfig& config, LoadOptions options = {}) {
    options.limits = kTestLimits;
    return load_model(config, *backend, options);
  }
  LoadedModel load(const char* model, const LoadOptions& options = {}) {
    return load(read_model_config(fixture_folder(model)), options);
  }
  std::vector<float> logits_of(const LoadedModel& loaded) {
    return run(*loaded.model, *backend, {.tokens = {5, 9, 47, 3}, .positions = {3}});
  }
  std::string load_error(const EditedModel& copy) {
    return error_of([&] { load(copy.config()); });
  }

  std::unique_ptr<Backend> backend = make_backend("reference");
};

TEST_F(Loading, TakesTiedWeightsUnderEitherNameOrBoth) {
  const std::vector<float> expected = logits_of(load("tiny-llama"));
  const size_t bytes = backend->memory_use().weights;
  EditedModel copy("tiny-llama");
  copy.tensors[kHead] = copy.tensors.at(kEmbedding);
  EXPECT_EQ(logits_of(load(copy.config())), expected);
  EXPECT_EQ(backend->memory_use().weights, 2 * bytes) << "the duplicate takes no memory";
  copy.tensors.erase(kEmbedding);
  EXPECT_EQ(logits_of(load(copy.config())), expected);
}

TEST_F(Loading, NeedsTheHeadOfAnUntiedModel) {
  EditedModel copy("tiny-llama");
  copy.patch_config(R"({"tie_word_embeddings": false})");
  EXPECT_THAT(load_error(copy), HasSubstr("tensor lm_head.weight is missing"));
}

TEST_F(Loading, NamesTensorsThatDisagreeWithTheConfig) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"num_hidden_layers": 9000})", "model.layers.2.input_layernorm.weight is missing"},
      {R"({"num_hidden_layers": 1})", "no use for tensor model.layers.1."},
      {R"({"attention_bias": true})", "model.layers.0.self_attn.q_proj.bias is missing"},
      {R"({"head_dim": null})", "q_proj.weight has shape [128, 64], but config.json implies [64"},
      {R"({"vocab_size": 16000000})", "model.embed_tokens.weight has shape [384, 64]"},
      {R"({"intermediate_size": 97})", "gate_proj.weight has shape [96, 64]"},
  };
  for (const auto& [patch, message] : cases) {
    EditedModel copy("tiny-llama");
    copy.patch_config(patch);
    EXPECT_THAT(load_error(copy), HasSubstr(message));
  }
}

TEST_F(Loading, IgnoresSavedRotaryTablesButNoOtherLeftover) {
  EditedModel copy("tiny-llama");
  copy.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = f32_tensor({1}, {1});
  EXPECT_EQ(logits_of(load(copy.config())), logits_of(load("tiny-llama")));
  copy.tensors["lm_head.bias"] = f32_tensor({1}, {1});
  EXPECT_THAT(load_error(copy), HasSubstr("no use for tensor lm_head.bias"));
}

TEST_F(Loading, NamesAnyTensorOfAnyFamilyThatIsMissingOrMisshapen) {
  for (const std::string& model : decoder_fixtures()) {
    if (!exists(fixture_folder(model) / "model.safetensors")) continue;
    EditedModel copy(model);
    const TestTensors whole = copy.tensors;
    for (const auto& [name, tensor] : whole) {
      if (name.find(".1.") == std::string::npos || name.find(".experts.") != std::string::npos) {
        continue;
      }
      copy.tensors[name].shape.push_back(1);
      EXPECT_THAT(load_error(copy), HasSubstr(name + " has shape")) << model;
      copy.tensors.erase(name);
      EXPECT_THAT(load_error(copy), HasSubstr(name + " is missing")) << model;
      copy.tensors[name] = tensor;
    }
    copy.tensors["model.extra.weight"] = f32_tensor({1}, {1});
    EXPECT_THAT(load_error(copy), HasSubstr("no use for tensor model.extra.weight")) << model;
  }
}

TEST_F(Loading, NamesExpertsThatDisagreeWithTheConfig) {
  EditedModel published("tiny-mixtral");
  published.tensors.erase("model.layers.1.block_sparse_moe.experts.3.w2.weight");
  EXPECT_THAT(load_error(published), HasSubstr("experts.3.w2.weight is missing"));

  EditedModel stacked("tiny-mixtral-v5");
  stacked.patch_config(R"({"num_local_experts": 5})");
  EXPECT_THAT(load_error(stacked),
              HasSubstr("gate_up_proj has shape [4, 48, 32], but config.json implies [5, 48, 32]"));
}

TEST_F(Loading, SkipsDeepSeeksPredictionLayerButNoOther) {
  EditedModel copy("tiny-deepseek-v3");
  copy.tensors["model.layers.2.eh_proj.weight"] = f32_tensor({1}, {1});
  EXPECT_EQ(logits_of(load(copy.config())), logits_of(load("tiny-deepseek-v3")));
  copy.patch_config(R"({"num_nextn_predict_layers": 0})");
  EXPECT_THAT(load_error(copy), HasSubstr("no use for tensor model.layers.2.eh_proj.weight"));
}

TEST_F(Loading, TakesGpt2AsItWasPublished) {
  EditedModel copy("tiny-gpt2");
  copy.replace_prefix("transformer.", "");
  copy.tensors["h.0.attn.bias"] = f32_tensor({1, 1, 1, 1}, {1});
  EXPECT_EQ(logits_of(load(copy.config())), logits_of(load("tiny-gpt2")));
  // PEFT's names have the prefix all the same.
  EXPECT_NO_THROW(
      load(copy.config()).model->load_adapter(0, "tests/fixtures/adapters/gpt2-transposed", 32));
}

TEST_F(Loading, GivesTheSameStatesWithOrWithoutAHead) {
  const auto states_of = [&](const ModelConfig& config) {
    return run(*load(config).model, *backend, {.tokens = {5, 9, 3}, .positions = {1, 2}},
               {.reads_states = true});
  };
  const auto folder = fixture_folder("tiny-glm4");
  const std::vector<float> expected = states_of(read_model_config(folder));
  EXPECT_EQ(states_of(read_model_config(folder, "{}", {.task = ModelTask::embed})), expected);
  EditedModel bare("tiny-glm4");
  bare.replace_prefix("model.", "");
  bare.tensors.erase(kHead);
  bare.patch_config(R"({"architectures": ["Glm4Model"]})");
  EXPECT_EQ(states_of(bare.config()), expected);
}

TEST_F(Loading, NarrowsOnlyFloat32) {
  EXPECT_EQ(load("tiny-llama").weight_format, WeightFormat::bf16);
  EXPECT_EQ(load("tiny-mistral").weight_format, WeightFormat::f16);
  EXPECT_EQ(load("tiny-llama-biased").weight_format, WeightFormat::f32);
  EXPECT_EQ(load("tiny-llama", {.narrow_to = FloatType::f16}).weight_format, WeightFormat::bf16);
  EXPECT_EQ(load("tiny-mistral", {.narrow_to = FloatType::bf16}).weight_format, WeightFormat::f16);

  const LoadedModel narrowed = load("tiny-llama-biased", {.narrow_to = FloatType::f16});
  EXPECT_EQ(narrowed.weight_format, WeightFormat::f16);
  EXPECT_THAT(largest_difference(logits_of(narrowed), logits_of(load("tiny-llama-biased"))),
              testing::AllOf(testing::Gt(0), testing::Lt(0.02)));
}

TEST_F(Loading, LosesNothingWhenFusedTensorsDifferInType) {
  EditedModel mixed("tiny-llama");
  TestTensor& keys = mixed.tensors.at("model.layers.0.self_attn.k_proj.weight");
  std::vector<float> values = values_of(keys);
  for (float& value : values) value *= 1.001F;  // Not representable in 16 bits.
  keys = f32_tensor(keys.shape, values);

  EditedModel wide("tiny-llama");
  for (auto& [name, tensor] : wide.tensors) tensor = f32_tensor(tensor.shape, values_of(tensor));
  wide.tensors.at("model.layers.0.self_attn.k_proj.weight") = keys;
  EXPECT_EQ(logits_of(load(mixed.config())), logits_of(load(wide.config())));
}

TEST_F(Loading, KeepsTheEmbeddingAndHeadInInt8UnderMxfp6) {
  EditedModel rounded("tiny-mistral");
  for (auto& [name, tensor] : rounded.tensors) {
    if (tensor.shape.size() != 2) continue;
    const bool vocabulary = name == kEmbedding || name == kHead;
    std::vector<float> values = values_of(tensor);
    for (size_t start = 0; start < values.size(); start += tensor.shape[1]) {
      round_to(vocabulary ? WeightFormat::int8 : WeightFormat::mxfp6,
               std::span(values).subspan(start, tensor.shape[1]));
    }
    tensor = f32_tensor(tensor.shape, values);
  }
  const LoadedModel quantized = load("tiny-mistral", {.quantization = WeightFormat::mxfp6});
  EXPECT_EQ(quantized.weight_format, WeightFormat::mxfp6);
  EXPECT_EQ(logits_of(quantized), logits_of(load(rounded.config())));
}

TEST_F(Loading, ListsOnlyTheLayersWithKeyOutliers) {
  const auto listed = [](const LoadedModel& loaded) {
    return loaded.model->cache_shape().layers_with_key_outliers;
  };
  EXPECT_THAT(listed(load("tiny-qwen2")), IsEmpty());
  EXPECT_THAT(listed(load("tiny-qwen3")), IsEmpty());
  EXPECT_THAT(listed(load("tiny-qwen2-outliers")), ElementsAre(0));

  EditedModel copy("tiny-qwen3");
  std::vector<float> gains(64, 1);
  gains[50] = -40;
  copy.tensors.at("model.layers.1.self_attn.k_norm.weight") = f32_tensor({64}, gains);
  EXPECT_THAT(listed(load(copy.config())), ElementsAre(1));
}

}  // namespace
}  // namespace tokenmill
