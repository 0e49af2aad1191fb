// The tools' checkpoints, spoiled, or changed into what other versions of the tools write.

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "checkpoint/checkpoint.h"
#include "checkpoint/error_of.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kUp = "model.layers.0.mlp.up_proj.";

EditedModel copy_of(const std::string& fixture) { return EditedModel("../quantized/" + fixture); }

void patch_settings(EditedModel& model, const std::string& patch) {
  model.patch_config(R"({"quantization_config": )" + patch + "}");
}

std::string load_error(const ModelConfig& config) {
  return error_of([&] {
    load_model(config, *make_backend(backend_names().at(1)),
               {.limits = {.rows = 1, .positions = 1}});
  });
}

std::string load_error(const EditedModel& model) {
  std::string message;
  const std::string early = error_of([&] { message = load_error(model.config()); });
  return message.empty() ? early : message;
}

auto blames(const std::string& tensor, const std::string& problem) {
  return AllOf(HasSubstr("model.safetensors: "), HasSubstr(tensor), HasSubstr(problem));
}

void expect_same_logits(const EditedModel& model, const std::string& fixture) {
  const LogitsCase expected = plain_case("../quantized/" + fixture);
  const auto backend = make_backend("reference");
  const LoadedModel loaded = load_model(model.config(), *backend, {.limits = kTestLimits});
  EXPECT_LT(largest_difference(run(*loaded.model, *backend, expected), expected.logits),
            kFloat32Tolerance);
}

TEST(QuantizedSettings, WhatWeCannotRunIsRefusedByName) {
  const auto weights = [](const std::string& patch) {
    return R"({"config_groups": {"group_0": {"weights": )" + patch + "}}}";
  };
  const std::vector<std::array<std::string, 3>> cases = {
      {"gptq-4", R"({"quant_method": "bitsandbytes"})", R"(not "bitsandbytes")"},
      {"gptq-4", R"({"bits": 3})", "bits must be 4 or 8, not 3"},
      {"gptq-4", R"({"bits": null})", "bits must be 4 or 8"},
      {"gptq-4", R"({"group_size": 24})", "group_size must be -1 or a multiple of 16"},
      {"gptq-4", R"({"checkpoint_format": "marlin"})", R"(not "marlin")"},
      {"gptq-4", R"({"is_marlin_format": true})", "is_marlin_format"},
      {"gptq-4", R"({"dynamic": {"+:(": {}}})", "dynamic has the pattern '('"},
      {"gptq-4", R"({"dynamic": {"+:.*": {"bits": 2}}})", "bits must be 4 or 8, not 2"},
      {"awq-chat", R"({"version": "GEMV"})", R"(version must be gemm, not "GEMV")"},
      {"awq-chat", R"({"bits": 8})", "bits must be 4, not 8"},
      {"fp8-tensor", R"({"fmt": "e5m2"})", R"(not "e5m2")"},
      {"fp8-blocks", R"({"weight_block_size": [128]})", "weight_block_size must be two sizes"},
      {"ct-w8a16", R"({"format": "nvfp4-pack-quantized"})", R"(not "nvfp4-pack-quantized")"},
      {"ct-w8a16", R"({"sparsity_config": {"format": "sparse-24-bitmask"}})", "sparse-24-bitmask"},
      {"ct-w8a16",
       R"({"transform_config": {"config_groups": {"u": {"apply": [{"location": "input"}]}}}})",
       "transform_config rotates activations"},
      {"ct-w8a16", weights(R"({"num_bits": 3})"), "group_0.weights.num_bits must be 4 or 8"},
      {"ct-w8a16", weights(R"({"strategy": "tensor_group"})"), R"(not "tensor_group")"},
      {"ct-w8a16", weights(R"({"type": "float"})"), "symmetric must be true for floats"},
      {"ct-mxfp4", weights(R"({"group_size": 16})"), "group_size must be 32 for 4-bit floats"},
  };
  for (const auto& [fixture, patch, message] : cases) {
    EditedModel model = copy_of(fixture);
    patch_settings(model, patch);
    EXPECT_THAT(error_of([&] { model.config(); }),
                AllOf(HasSubstr("config.json: quantization_config."), HasSubstr(message)));
  }
}

TEST(QuantizedSettings, ThatMisdescribeTheTensorsAreRefused) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"gptq-4", R"({"bits": 8})", "scales has shape"},
      {"gptq-4", R"({"group_size": 64})", "scales has shape"},
      {"gptq-dynamic", R"({"dynamic": null})", "has shape"},
      {"awq-chat", R"({"group_size": 64})", "scales has shape"},
      {"fp8-blocks", R"({"weight_block_size": [64, 64]})", "weight_scale_inv has shape"},
      {"ct-w8a16", R"({"config_groups": {"group_0": {"weights": {"num_bits": 4}}}})",
       "weight_shape says"},
      {"ct-w8a8-smoothquant", R"({"config_groups": {"group_0": {"weights": {"num_bits": 4}}}})",
       "does not fit 4 bits"},
      {"ct-mixed", R"({"config_groups": {"group_0": null}})", "none of the config_groups"},
      {"ct-w8a8-smoothquant", "null", "if config.json has a quantization_config"},
  };
  for (const auto& [fixture, patch, message] : cases) {
    EditedModel model = copy_of(fixture);
    patch_settings(model, patch);
    EXPECT_THAT(load_error(model), blames("tensor model.layers.", message)) << fixture;
  }
}

TEST(QuantizedFiles, AScaleThatIsNotFiniteIsRefused) {
  const std::vector<std::pair<std::string, std::string>> scales = {
      {"awq-chat", "scales"},
      {"gptq-4", "scales"},
      {"ct-w4a8", "weight_scale"},
      {"ct-w8a8-static", "weight_scale"},
      {"ct-w8a8-static", "input_scale"},
      {"ct-fp8-dynamic", "weight_scale"},
      {"ct-mxfp4", "weight_scale"},
      {"fp8-tensor", "weight_scale"}};
  for (const auto& [fixture, part] : scales) {
    EditedModel model = copy_of(fixture);
    std::string& bytes = model.tensors.at(kUp + part).bytes;
    bytes.replace(bytes.size() - 2, 2, "\xFF\xFF");  // NaN in each of the types.
    EXPECT_THAT(load_error(model), blames(kUp + part, "NaN")) << fixture;
  }
  EditedModel model = copy_of("fp8-tensor");
  model.tensors.at(kUp + std::string("weight")).bytes[77] = 0x7F;
  EXPECT_THAT(load_error(model), blames(kUp, "a weight that is NaN"));
}

TEST(QuantizedFiles, GroupIndicesOutOfRangeAreRefused) {
  for (const auto& [fixture, part] :
       {std::pair{"gptq-4-actorder", "g_idx"}, {"ct-w4a16-actorder", "weight_g_idx"}}) {
    for (const int32_t index : {-1, 1000, INT32_MAX}) {
      EditedModel model = copy_of(fixture);
      std::memcpy(model.tensors.at(kUp + std::string(part)).bytes.data(), &index, sizeof(index));
      EXPECT_THAT(load_error(model), blames(kUp, "group indices")) << fixture;
    }
  }
}

TEST(QuantizedFiles, EachTensorIsCheckedForPresenceSizeShapeAndType) {
  for (const char* fixture : {"awq-chat", "gptq-4-actorder", "ct-w4a16-actorder", "ct-w4a8",
                              "ct-mxfp4", "fp8-blocks", "mxfp4-experts"}) {
    EditedModel model = copy_of(fixture);
    const TestTensors whole = model.tensors;
    int checked = 0;
    for (const auto& [name, tensor] : whole) {
      if (name.find("layers.0.mlp.") == std::string::npos) continue;
      if (name.find("down_proj") == std::string::npos || ++checked > 5) continue;
      const auto error_after = [&, key = name](const auto& spoil) {
        model.tensors = whole;
        spoil(model.tensors.at(key));
        return load_error(model);
      };
      EXPECT_THAT(error_after([](TestTensor& t) { t.bytes.pop_back(); }), blames(name, "bytes"));
      EXPECT_THAT(error_after([](TestTensor& t) { t.shape[0] = uint64_t{1} << 62; }),
                  blames(name, "bytes"));
      EXPECT_THAT(error_after([](TestTensor& t) { t.dtype = "F4"; }), blames(name, "is F4"));
      const auto double_rows = [](TestTensor& t) {
        t.shape[0] *= 2;
        t.bytes += t.bytes;
      };
      EXPECT_THAT(error_after(double_rows), blames("down_proj", "")) << name;
      if (name.ends_with("weight_g_idx")) continue;
      model.tensors = whole;
      model.tensors.erase(name);
      EXPECT_THAT(load_error(model), HasSubstr("down_proj")) << name;
    }
    EXPECT_GE(checked, 2) << fixture;
  }
}

TEST(QuantizedFiles, ACutOffFileIsRefused) {
  const EditedModel model = copy_of("gptq-4");
  const ModelConfig config = model.config();
  const std::string file = safetensors_file(model.tensors);
  model.folder.write("model.safetensors", file.substr(0, file.size() - 1));
  EXPECT_THAT(load_error(config), blames("tensor " + model.tensors.rbegin()->first, "cut off"));
}

// Anything but an Error fails the test, as does a crash.
TEST(QuantizedFiles, RandomDamageLoadsOrIsRefused) {
  std::mt19937 random(1);
  int refused = 0;
  for (const char* fixture : {"gptq-4-actorder", "ct-w4a16-actorder", "ct-mixed", "fp8-blocks"}) {
    EditedModel model = copy_of(fixture);
    const TestTensors whole = model.tensors;
    for (int trial = 0; trial < 40; ++trial) {
      model.tensors = whole;
      TestTensor& tensor = std::next(model.tensors.begin(), random() % whole.size())->second;
      if (trial % 4 == 0) std::ranges::reverse(tensor.shape);
      if (trial % 4 == 1) tensor = {tensor.dtype, {0, random() % 100}, ""};
      for (int i = 0; i < 8 && !tensor.bytes.empty(); ++i) {
        tensor.bytes[random() % tensor.bytes.size()] = static_cast<char>(random());
      }
      refused += load_error(model) != "no error" ? 1 : 0;
    }
  }
  EXPECT_GT(refused, 40);
  EXPECT_LT(refused, 160);
}

TEST(OlderTools, AutoGptqKeepsItsSettingsApartAndSavesZeroBiases) {
  EditedModel model = copy_of("gptq-4-actorder");
  patch_settings(model, "null");
  model.folder.write("quantize_config.json",
                     R"({"bits": 4, "group_size": 16, "desc_act": true, "sym": false})");
  model.tensors[kUp + std::string("bias")] = f32_tensor({96}, std::vector<float>(96));
  expect_same_logits(model, "gptq-4-actorder");
}

TEST(OlderTools, GptqMayStateItsVersionOnlyInItsOwnFile) {
  EditedModel model = copy_of("gptq-4-v2-head");
  patch_settings(model, R"({"checkpoint_format": null, "format": null})");
  model.folder.write("quantize_config.json", R"({"checkpoint_format": "gptq_v2"})");
  expect_same_logits(model, "gptq-4-v2-head");
}

TEST(OlderTools, GptqMayLackGroupIndices) {
  EditedModel model = copy_of("gptq-4");
  std::erase_if(model.tensors, [](const auto& entry) { return entry.first.ends_with("g_idx"); });
  expect_same_logits(model, "gptq-4");
}

TEST(OlderTools, GptqMayLowerZeroPointsAtEachLayersOwnWidth) {
  EditedModel model = copy_of("gptq-dynamic");
  std::string& zeros = model.tensors.at(kUp + std::string("qzeros")).bytes;
  ASSERT_EQ(zeros, std::string(zeros.size(), 0x80 - 0x11));
  zeros.assign(zeros.size(), 0x80 - 1);
  expect_same_logits(model, "gptq-dynamic");
}

TEST(OlderTools, AutoAwqKeepsItsSettingsApart) {
  EditedModel model = copy_of("awq-chat");
  patch_settings(model, "null");
  model.folder.write("quant_config.json",
                     R"({"zero_point": true, "q_group_size": 32, "w_bit": 4, "version": "GEMM"})");
  expect_same_logits(model, "awq-chat");
}

TEST(OlderTools, CompressedTensorsSavesUnusedZeroPointsAndIndices) {
  EditedModel model = copy_of("ct-w8a8-smoothquant");
  model.tensors[kUp + std::string("weight_zero_point")] = {"I8", {96, 1}, std::string(96, 0)};
  model.tensors[kUp + std::string("weight_g_idx")] = {"I32", {64}, std::string(256, '\xFF')};
  expect_same_logits(model, "ct-w8a8-smoothquant");
}

TEST(QuantizedSettings, ChangeTheKeyOfThePackedWeights) {
  EditedModel model = copy_of("gptq-4");
  const std::string before = open_checkpoint(model.config()).stamp();
  const auto stamp = [&] {
    return open_checkpoint(read_model_config(model.folder.path())).stamp();
  };
  EXPECT_EQ(stamp(), before);
  patch_settings(model, R"({"checkpoint_format": "gptq_v2"})");
  EXPECT_NE(stamp(), before);
}

}  // namespace
}  // namespace tokenmill
