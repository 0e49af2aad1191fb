// Every family, with every matrix quantized: tables, heads, routers and towers too.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "models/fixture.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

constexpr const char* kW8a16 = R"({"quantization_config": {
    "quant_method": "compressed-tensors", "format": "int-quantized",
    "config_groups": {"all": {"targets": ["Linear"], "weights": {"strategy": "tensor"}}}}})";
constexpr float kScale = 1.0F / 64;

std::vector<float> floats_of(const TestTensor& tensor) {
  FloatType type = FloatType::f32;
  if (tensor.dtype != "F32") type = tensor.dtype == "F16" ? FloatType::f16 : FloatType::bf16;
  std::vector<float> values(tensor.bytes.size() / size_of(type));
  decode_floats(type, reinterpret_cast<const std::byte*>(tensor.bytes.data()), values);
  return values;
}

// One model in int8, and one in floats with the same values.
struct Twins {
  explicit Twins(const std::string& fixture) : quantized(fixture), floats(fixture) {
    for (const EditedModel* copy : {&quantized, &floats}) {
      fs::copy(fixture_folder(fixture), copy->folder.path(),
               fs::copy_options::recursive | fs::copy_options::skip_existing);
    }
    quantized.patch_config(kW8a16);
    for (auto& [name, tensor] : floats.tensors) {
      if (tensor.shape.size() == 2 && name.ends_with(".weight")) quantize(name, tensor);
    }
  }

  void quantize(const std::string& name, TestTensor& tensor) {
    const size_t rows = tensor.shape[0];
    const size_t columns = tensor.shape[1];
    // Tools save GPT-2's transposed layers like any other.
    const bool transposes = name.find(".c_") != std::string::npos;
    std::vector<float> values = floats_of(tensor);
    std::string codes(values.size(), 0);
    for (size_t i = 0; i < values.size(); ++i) {
      const float code = std::clamp(std::round(values[i] / kScale), -128.0F, 127.0F);
      codes[transposes ? i % columns * rows + i / columns : i] =
          static_cast<char>(static_cast<int>(code));
      values[i] = code * kScale;
    }
    quantized.tensors[name] = {"I8", transposes ? std::vector{columns, rows} : tensor.shape, codes};
    quantized.tensors[name + "_scale"] = f32_tensor({}, {kScale});
    tensor = f32_tensor(tensor.shape, values);
  }

  EditedModel quantized;
  EditedModel floats;
};

std::vector<float> results_of(const EditedModel& model, const std::string& backend_name,
                              LogitsCase input) {
  input.tokens.resize(18);
  input.positions = {0, 1, 17};
  const ModelConfig config = model.config();
  const auto backend = make_backend(backend_name);
  const LoadedModel loaded = load_model(config, *backend, {.limits = kTestLimits});
  return run(*loaded.model, *backend, input, {.reads_states = config.task != ModelTask::generate});
}

TEST(QuantizedFamilies, DecodersMatchTheirFloatTwins) {
  int checked = 0;
  for (const std::string& fixture : decoder_fixtures()) {
    if (!exists(fixture_folder(fixture) / "model.safetensors")) continue;
    const Twins twins(fixture);
    const LogitsCase input = plain_case(fixture);
    const std::vector<float> wanted = results_of(twins.floats, "reference", input);
    EXPECT_LT(largest_difference(results_of(twins.quantized, "reference", input), wanted), 1e-4)
        << fixture;
    const bool may_swap_experts = input.config().experts > 0;
    EXPECT_LT(largest_difference(results_of(twins.quantized, backend_names().at(1), input), wanted),
              may_swap_experts ? kMxfp6Tolerance : kInt8Tolerance)
        << fixture;
    ++checked;
  }
  EXPECT_GE(checked, 20);
}

TEST(QuantizedFamilies, EncodersMatchTheirFloatTwins) {
  for (const char* fixture : {"bert-every-mode", "xlm-roberta-dense", "xlm-roberta-reranker"}) {
    const Twins twins(std::string("../pooling/") + fixture);
    const auto embed = [](const EditedModel& model) {
      const auto backend = make_backend(backend_names().at(1));
      const LoadedModel loaded = load_model(model.config(), *backend, {.limits = kTestLimits});
      const auto cache = backend->make_cache({.shape = {1, 1, 1, 32}}, 1, kTestLimits);
      StepPlan plan;
      plan.tokens = {5, 9, 7, 11};
      plan.sequences = {{.row_count = 4, .table_length = 1}};
      plan.page_tables = {0};
      plan.logit_rows = {3};
      return run_step(*loaded.model, plan, *cache, /*reads_states=*/true);
    };
    EXPECT_LT(largest_difference(embed(twins.quantized), embed(twins.floats)), 0.15) << fixture;
  }
}

TEST(QuantizedFamilies, AdaptersApplyAsTheyDoToFloats) {
  const Twins twins("tiny-llama");
  const LogitsCase input = plain_case("tiny-llama");
  const auto logits = [&](const EditedModel& model, AdapterId adapter) {
    const auto backend = make_backend(backend_names().at(1));
    const LoadedModel loaded = load_model(model.config(), *backend, {.limits = kTestLimits});
    loaded.model->load_adapter(0, "tests/fixtures/adapters/llama-all", 32);
    const CacheSpec spec{loaded.model->cache_shape(), KvFormat::f32};
    const int pages = pages_for(input, spec);
    StepPlan plan;
    add_span(input, 0, 18, spec, pages, plan);
    plan.sequences.back().adapter = adapter;
    return run_step(*loaded.model, plan, *backend->make_cache(spec, pages, kTestLimits));
  };
  const std::vector<float> wanted = logits(twins.floats, 0);
  EXPECT_GT(largest_difference(logits(twins.quantized, kNoAdapter), wanted), 2);
  EXPECT_LT(largest_difference(logits(twins.quantized, 0), wanted), 0.4);
}

TEST(QuantizedFamilies, VisionTowersLoad) {
  for (const char* fixture : {"tiny-idefics3", "tiny-qwen2.5-vl"}) {
    const Twins twins(std::string("../vision/") + fixture);
    const auto bytes_of = [](const EditedModel& model) {
      const auto backend = make_backend(backend_names().at(1));
      load_model(model.config(), *backend, {.limits = kTestLimits});
      return backend->memory_use().weights;
    };
    EXPECT_LT(bytes_of(twins.quantized), bytes_of(twins.floats) / 2) << fixture;
  }
}

// Quantizing may give a bias to any layer. Those of the queries and of the values must survive the
// split into heads, and that of the keys changes nothing.
TEST(QuantizedFamilies, LatentAttentionTakesAddedBiases) {
  const std::string fixture = "tiny-deepseek-v3";
  const auto with_bias = [&](const std::string& module, int per_head, int first, int count) {
    Twins twins(fixture);
    std::vector<float> bias(4 * per_head);
    for (int head = 0; head < 4; ++head) std::fill_n(&bias[head * per_head + first], count, 1.0F);
    twins.quantized.tensors["model.layers.0.self_attn." + module + ".bias"] =
        f32_tensor({bias.size()}, bias);
    return results_of(twins.quantized, "reference", plain_case(fixture));
  };
  const std::vector<float> plain = with_bias("kv_b_proj", 22, 0, 0);
  EXPECT_EQ(with_bias("kv_b_proj", 22, 0, 12), plain);
  EXPECT_GT(largest_difference(with_bias("kv_b_proj", 22, 12, 10), plain), 0.1);
  EXPECT_GT(largest_difference(with_bias("q_b_proj", 20, 0, 12), plain), 0.1);
  EXPECT_GT(largest_difference(with_bias("q_b_proj", 20, 12, 8), plain), 0.1);
}

}  // namespace
}  // namespace tokenmill
