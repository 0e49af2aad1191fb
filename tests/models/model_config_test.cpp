#include <gmock/gmock.h>

#include <array>

#include "checkpoint/error_of.h"
#include "layers/rotary.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

ModelConfig patched(const std::string& model, const std::string& patch) {
  EditedModel copy(model);
  copy.patch_config(patch);
  return read_model_config(copy.folder.path());
}

TEST(ModelConfig, IsReadWithoutWeights) {
  const ModelConfig config = patched("tiny-llama", "{}");
  EXPECT_EQ(config.architecture, "LlamaForCausalLM");
  EXPECT_EQ(config.vocab_size, 384);
  EXPECT_EQ(config.max_length, 4096);
  EXPECT_EQ(config.stored_type, FloatType::bf16);
  EXPECT_FALSE(config.sliding_window);
}

TEST(ModelConfig, TakesOlderAndSparserFiles) {
  const ModelConfig config =
      patched("tiny-qwen3", R"({"architectures": null, "dtype": null, "torch_dtype": "float16"})");
  EXPECT_EQ(config.architecture, "Qwen3ForCausalLM");
  EXPECT_EQ(config.stored_type, FloatType::f16);
}

TEST(ModelConfig, RefusesByNameWhatItCannotRun) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"architectures": ["MambaForCausalLM"]})", "MambaForCausalLM is not supported"},
      {R"({"architectures": null, "model_type": "t5"})", "model_type t5 is not supported"},
      {R"({"architectures": [], "model_type": null})", "architectures is missing"},
      {R"({"quantization_config": {"quant_method": "hqq"}})", R"(not "hqq")"},
      {R"({"hidden_act": "mish"})", R"(not "mish")"},
      {R"({"rope_scaling": {"type": "spiral"}})", R"(rope_scaling.type "spiral" is not supported)"},
      {R"({"rope_parameters": {"rope_type": "dynamic"}})", R"("dynamic" is not supported)"},
      {R"({"rope_scaling": {"factor": 2}})", "rope_scaling.rope_type is missing"},
      {R"({"rope_scaling": {"type": "linear"}})", "rope_scaling.factor is missing"},
      {R"({"rope_parameters": {"rope_theta": 0}})", "rope_theta must be greater than 0"},
      {R"({"partial_rotary_factor": 0.1})", "partial_rotary_factor must select an even number"},
      {R"({"is_causal": false})", "is_causal is false"},
      {R"({"hidden_size": null})", "config.json: hidden_size is missing"},
      {R"({"num_attention_heads": 0})", "num_attention_heads must be greater than 0"},
      {R"({"num_key_value_heads": 3})", "must be a divisor of num_attention_heads, not 3"},
      {R"({"head_dim": 33})", "head_dim must be a positive even number, not 33"},
      {R"({"head_dim": 2000000000})", "head_dim must be at most"},
      {R"({"num_hidden_layers": 2000000000})", "num_hidden_layers must be at most"},
  };
  for (const auto& refusal : cases) {
    EXPECT_THAT(error_of([&] { patched("tiny-llama", refusal.first); }), HasSubstr(refusal.second));
  }
}

TEST(ModelConfig, RefusesByNameTheVariantsOfAFamilyThatItCannotRun) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"tiny-chatglm", R"({"rmsnorm": false})", "rmsnorm must be true"},
      {"tiny-chatglm", R"({"position_encoding_2d": true})", "position_encoding_2d must be false"},
      {"tiny-gemma2", R"({"hidden_activation": "mish"})", R"(not "mish")"},
      {"tiny-gemma2", R"({"layer_types": ["full_attention"]})", "an item for each layer"},
      {"tiny-gemma2", R"({"layer_types": ["mamba", "mamba"]})", R"("mamba" is not supported)"},
      {"tiny-gemma3", R"({"use_bidirectional_attention": true})", "attention is not supported"},
      {"tiny-gemma3-vision", R"({"text_config": {"head_dim": 3}})", "text_config.head_dim must"},
      {"tiny-gpt2", R"({"activation_function": "mish"})", R"(not "mish")"},
      {"tiny-gpt2", R"({"n_head": 64})", "n_head must be such that"},
      {"tiny-mixtral", R"({"num_experts_per_tok": 5})", "num_experts_per_tok must be at most 4"},
      {"tiny-mistral", R"({"sliding_window": -1})", "sliding_window must be greater than 0"},
      {"tiny-deepseek-v3", R"({"n_group": 5})", "n_group and topk_group do not fit"},
      {"tiny-deepseek-v3", R"({"topk_method": "lottery"})", R"(not "lottery")"},
      {"tiny-deepseek-v3", R"({"scoring_func": "relu"})", R"(not "relu")"},
  };
  for (const auto& refusal : cases) {
    EXPECT_THAT(error_of([&] { patched(refusal[0], refusal[1]); }), HasSubstr(refusal[2]));
  }
}

TEST(ModelConfig, MindsAnUnknownFormatOnlyIfTheWeightsAreToBeRead) {
  const char* hqq = R"({"quantization_config": {"quant_method": "hqq"}})";
  const auto folder = fixture_folder("tiny-deepseek-v3");
  EXPECT_THAT(error_of([&] { read_model_config(folder, hqq); }), HasSubstr("hqq"));
  EXPECT_EQ(read_model_config(folder, hqq, {.reads_weights = false}).experts, 12);
}

TEST(ModelConfig, CompletesTheFewKeysOfAPublishedGemma3) {
  const TemporaryFolder folder;
  folder.write("config.json", R"({"architectures": ["Gemma3ForConditionalGeneration"],
      "text_config": {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34,
                      "sliding_window": 1024, "rope_scaling": {"rope_type": "linear", "factor": 8}}})");
  const ModelConfig config = read_model_config(folder.path());
  EXPECT_EQ(config.vocab_size, 262'208);
  EXPECT_EQ(config.query_heads, 8);
  EXPECT_EQ(config.kv_heads, 4);
  EXPECT_EQ(config.max_length, 131'072);

  const ModelConfig cut =
      read_model_config(folder.path(), R"({"text_config": {"num_hidden_layers": 2}})");
  EXPECT_EQ(cut.layers, 2);
  EXPECT_EQ(cut.hidden_width, 2560);
}

TEST(ModelConfig, ExplainsAFolderThatHoldsNoModel) {
  const TemporaryFolder folder;
  const auto error = [&] { return error_of([&] { read_model_config(folder.path()); }); };
  EXPECT_THAT(error(), HasSubstr("it has no config.json"));
  folder.write("model.gguf", "");
  EXPECT_THAT(error(), HasSubstr("model.gguf, name that file"));
  folder.write("config.json", "{");
  EXPECT_THAT(error(), HasSubstr("config.json: invalid JSON"));
  folder.write("config.json", "null");
  EXPECT_THAT(error(), HasSubstr("config.json must hold a JSON object"));
}

TEST(MaxLength, IsDerivedAsInVllm) {
  const std::vector<std::pair<std::string, int>> cases = {
      {R"({"seq_length": 1000, "n_positions": 9000})", 1000},
      {R"({"max_position_embeddings": null})", 2048},
      {R"({"rope_scaling": {"type": "linear", "factor": 2.5}})", 10240},
      {R"({"rope_scaling": {"type": "linear", "factor": 1e30}})", 2147483647},
      {R"({"rope_scaling": {"type": "yarn", "factor": 4}})", 16384},
      {R"({"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 512}})",
       2048},
      {R"({"rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 1,
                            "high_freq_factor": 4, "original_max_position_embeddings": 256}})",
       4096},
  };
  for (const auto& [patch, length] : cases) {
    EXPECT_EQ(patched("tiny-llama", patch).max_length, length) << patch;
  }
}

TEST(Window, IsSetOnlyIfALayerUsesIt) {
  const std::string mistral = fixture_folder("tiny-mistral");
  EXPECT_EQ(read_model_config(mistral).sliding_window, 300);
  EXPECT_EQ(read_model_config(mistral).max_length, 4096);
  EXPECT_FALSE(read_model_config(mistral, R"({"sliding_window": null})").sliding_window);
  EXPECT_EQ(patched("tiny-mistral", R"({"sliding_window": null})").sliding_window, 4096);

  for (const char* qwen : {"tiny-qwen2-outliers", "tiny-qwen3"}) {
    const auto window_with = [&](const char* keys) {
      return patched(qwen, fmt::format(R"({{"sliding_window": 64, {}}})", keys)).sliding_window;
    };
    EXPECT_FALSE(window_with(R"("layer_types": null, "max_window_layers": 1)"));
    EXPECT_FALSE(window_with(R"("use_sliding_window": true)"));
    EXPECT_FALSE(window_with(R"("use_sliding_window": true, "layer_types": null)"));
    EXPECT_EQ(
        window_with(R"("use_sliding_window": true, "layer_types": null, "max_window_layers": 1)"),
        64);
  }
}

TEST(MaxLength, MayPassTheTrainedLengthOnRequestButNeverALearnedTable) {
  const ModelConfig llama = read_model_config(fixture_folder("tiny-llama"));
  EXPECT_EQ(choose_max_length(llama, {}, false), 4096);
  EXPECT_EQ(choose_max_length(llama, 4096, false), 4096);
  EXPECT_EQ(choose_max_length(llama, 4097, true), 4097);
  EXPECT_THAT(error_of([&] { choose_max_length(llama, 4097, false); }),
              HasSubstr("--max-model-len 4097 is more than the 4096"));

  const ModelConfig gpt2 = read_model_config(fixture_folder("tiny-gpt2"));
  EXPECT_EQ(choose_max_length(gpt2, 1000, false), 1000);
  EXPECT_THAT(error_of([&] { choose_max_length(gpt2, 1001, true); }),
              HasSubstr("the 1000 positions that the model has learned"));
}

TEST(Overrides, ChangeOneRotarySettingAndKeepTheOtherInEitherSpelling) {
  for (const char* spelling :
       {R"({"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 100}})",
        R"({"rope_parameters": null, "rope_scaling": {"type": "linear", "factor": 2},
            "rope_theta": 100})"}) {
    EditedModel copy("tiny-llama");
    copy.patch_config(spelling);
    // A head of four channels turns at 1 / factor and 1 / (factor * sqrt(theta)).
    const auto frequencies = [&](const char* overrides) {
      const ModelConfig model = read_model_config(copy.folder.path(), overrides);
      return read_rotary(Config(model.json, "config.json"), 4).frequencies;
    };
    EXPECT_THAT(frequencies("{}"), ElementsAre(0.5F, 0.05F));
    EXPECT_THAT(frequencies(R"({"rope_theta": 4})"), ElementsAre(0.5F, 0.25F));
    EXPECT_THAT(frequencies(R"({"rope_scaling": null})"), ElementsAre(1.0F, 0.1F));
    EXPECT_THAT(frequencies(R"({"rope_scaling": {"type": "linear", "factor": 4}})"),
                ElementsAre(0.25F, 0.025F));
    EXPECT_THAT(frequencies(R"({"rope_parameters": {"rope_type": "linear", "factor": 4}})"),
                ElementsAre(0.25F, 0.025F));
  }
}

TEST(Overrides, ReachTheRotaryOfALanguageModelWithinAnother) {
  EditedModel copy("tiny-gemma3-vision");
  copy.patch_config(
      R"({"text_config": {"rope_parameters": {"sliding_attention": {"rope_theta": 100}}}})");
  const ModelConfig model = read_model_config(
      copy.folder.path(), R"({"rope_theta": 4, "rope_scaling": {"type": "linear", "factor": 2}})");
  const LayerRotaries rotaries =
      read_layer_rotaries(*Config(model.json, "config.json").section("text_config"), 4, 9, 9);
  EXPECT_THAT(rotaries.full.frequencies, ElementsAre(0.5F, 0.25F));
  EXPECT_THAT(rotaries.sliding.frequencies, ElementsAre(1.0F, 0.1F));
}

TEST(Overrides, MustBeAnObject) {
  EXPECT_THAT(error_of([] { read_model_config(fixture_folder("tiny-llama"), "[1]"); }),
              HasSubstr("--hf-overrides: expected a JSON object"));
}

}  // namespace
}  // namespace tokenmill
