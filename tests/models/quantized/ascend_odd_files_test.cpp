// msModelSlim's checkpoints, spoiled, or changed into what its other versions write.

#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/error_of.h"
#include "models/quantized/ascend_fixture.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kDescription = "quant_model_description.json";
constexpr const char* kWeights = "quant_model_weights.safetensors";

std::string in_layer(const std::string& name) { return "model.layers.0." + name; }
std::string query(const std::string& part) { return in_layer("self_attn.q_proj." + part); }

template <class T>
TestTensor tensor_of(std::string dtype, std::vector<uint64_t> shape, const std::vector<T>& values) {
  return {std::move(dtype), std::move(shape),
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T))};
}

// A copy of a fixture, to edit.
struct Edited {
  explicit Edited(std::string fixture) : name(std::move(fixture)) {
    for (const std::filesystem::path& path :
         std::filesystem::directory_iterator(ascend_folder(name))) {
      const std::string file = path.filename();
      if (file == "config.json") settings = read_json_file(path);
      if (file.starts_with("quant_model_description")) description = read_json_file(path);
      if (file.starts_with("quant") && file.ends_with(".safetensors")) tensors = read_tensors(path);
    }
  }

  // Saves everything first.
  ModelConfig config() const {
    folder.write("config.json", dump_json(settings));
    if (!description.is_null()) folder.write(kDescription, dump_json(description));
    folder.write(kWeights, safetensors_file(tensors));
    return read_model_config(folder.path());
  }

  void change(const std::string& tensor, const std::function<float(float)>& function) {
    std::vector<float> values = floats_in(tensors.at(tensor));
    for (float& value : values) value = function(value);
    tensors[tensor] = f32_tensor(tensors[tensor].shape, values);
  }

  std::vector<float> logits() const { return ascend_logits(name, config()); }

  std::string error() const {
    return error_of([&] { ascend_logits(name, config(), backend_names().at(1)); });
  }

  std::string name;
  Json settings;
  Json description;
  TestTensors tensors;
  TemporaryFolder folder;
};

std::vector<float> plain_logits(const std::string& name) { return Edited(name).logits(); }

auto blames(const std::string& tensor, const std::string& problem) {
  return AllOf(HasSubstr(std::string(kWeights) + ": tensor " + tensor), HasSubstr(problem));
}

std::vector<float> row_of(const MatrixPart& matrix, int row) {
  std::vector<float> weights(matrix.columns());
  matrix.decode(row, weights);
  return weights;
}

TEST(AscendVectors, AStaticLayersBiasIsInItsQuantBias) {
  Edited model("w8a8-tensor");
  model.description = {{"x.weight", "W8A8"}};
  model.tensors = {{"x.weight", tensor_of<int8_t>("I8", {1, 3}, {10, -20, 30})},
                   {"x.input_scale", f32_tensor({1}, {0.5})},
                   {"x.input_offset", f32_tensor({1}, {3})},
                   {"x.deq_scale", tensor_of<int64_t>("I64", {1}, {981467136})},
                   {"x.quant_bias", tensor_of<int32_t>("I32", {1}, {196})},
                   {"x.bias", f32_tensor({1}, {7})}};
  Checkpoint checkpoint = open_checkpoint(model.config());
  const MatrixPart matrix = checkpoint.take_weights("x", 1, 3);
  EXPECT_THAT(row_of(matrix, 0), ElementsAre(10 / 512.0, -20 / 512.0, 30 / 512.0));
  EXPECT_EQ(matrix.input_rule().rounding, (StaticRounding{0.5, 3}));
  EXPECT_THAT(checkpoint.take_vector("x.bias", 1), ElementsAre(0.25));
  checkpoint.check_all_taken();
}

TEST(AscendVectors, PairsOfRowsShareBytesInTwosComplement) {
  Edited model("w4a8-groups");
  model.description = {{"version", "1.0.0"}, {"x.weight", "W4A8_DYNAMIC"}};
  model.tensors = {{"x.weight", tensor_of<uint8_t>("I8", {1, 2}, {0xE1, 0x78})},
                   {"x.weight_scale", tensor_of<uint16_t>("BF16", {2}, {0x3F80, 0x4000})}};
  Checkpoint checkpoint = open_checkpoint(model.config());
  const MatrixPart matrix = checkpoint.take_weights("x", 2, 2);
  EXPECT_THAT(row_of(matrix, 0), ElementsAre(1, -8));
  EXPECT_THAT(row_of(matrix, 1), ElementsAre(2 * -2, 2 * 7));
}

TEST(AscendVectors, AnOffsetNeedNotBeACode) {
  Edited model("w4a16-old");
  model.description = {{"x.weight", "W4A16"}};
  model.tensors = {{"x.weight", tensor_of<int8_t>("I8", {1, 2}, {-8, 7})},
                   {"x.weight_scale", f32_tensor({1, 1}, {2})}};
  for (const float offset : {-8.0F, 7.0F, 0.25F, 8.0F, -300.0F}) {
    model.tensors["x.weight_offset"] = f32_tensor({1, 1}, {offset});
    Checkpoint checkpoint = open_checkpoint(model.config());
    EXPECT_THAT(row_of(checkpoint.take_weights("x", 1, 2), 0),
                ElementsAre((-8 - offset) * 2, (7 - offset) * 2));
  }
}

TEST(AscendVariants, FractionalOffsetsRunOnEveryInstructionSet) {
  for (const char* name : {"w8a16-old", "w4a16-groups", "w4a16-channels"}) {
    Edited model(name);
    TestTensor& offsets = model.tensors.at(in_layer("mlp.down_proj.weight_offset"));
    std::vector<float> values(offsets.shape[0] * offsets.shape[1]);
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 5 * 0.75F - 1.25F;
    offsets = f32_tensor(offsets.shape, values);
    const std::vector<float> wanted = model.logits();
    for (const std::string& backend : backend_names()) {
      EXPECT_LT(largest_difference(ascend_logits(name, model.config(), backend), wanted),
                kRoundedInputsTolerance)
          << name << " on " << backend;
    }
  }
}

TEST(AscendVariants, TheDescriptionMayBeInTheConfigAndOverridesWhatIsLeftThere) {
  Edited copied("w4a8-old");
  copied.settings["quantization_config"] = std::exchange(copied.description, nullptr);
  EXPECT_EQ(copied.logits(), plain_logits("w4a8-old"));

  Edited stale("w4a8-old");
  stale.settings["quantization_config"] = {{"quant_method", "fp8"}};
  stale.folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "gone"}})");
  EXPECT_EQ(stale.logits(), plain_logits("w4a8-old"));
}

TEST(AscendVariants, ANormIsSmoothedOnlyAheadOfQuantizedLayers) {
  Edited model("w8a8-old");
  for (const char* unused : {"model.layers.0.input_layernorm.",
                             "model.layers.0.post_attention_layernorm.", "model.norm.module."}) {
    for (const char* part : {"weight", "bias"}) {
      model.change(std::string(unused) + part, [](float it) { return it + 1; });
    }
  }
  EXPECT_EQ(model.logits(), plain_logits("w8a8-old"));
}

TEST(AscendVariants, StaticLayersNeedNoFloatBiasAndAttentionNoScales) {
  Edited model("w8a8-old");
  EXPECT_EQ(std::erase_if(model.tensors, [](auto& it) { return it.first.ends_with("_proj.bias"); }),
            3);
  model.tensors[in_layer("self_attn.fa_q.scale")] = f32_tensor({2, 1}, {1, 2});
  model.description[in_layer("self_attn.fa_q.scale")] = "FAQuant";
  EXPECT_EQ(model.logits(), plain_logits("w8a8-old"));
}

TEST(AscendRefusals, ADescriptionThatWeCannotRunIsNamedBeforeAnyWeightsAreRead) {
  const std::vector<std::pair<Json, std::string>> cases = {
      {{{query("weight"), "W4A4_FLATQUANT_DYNAMIC"}}, query("weight must be one of FLOAT, W8A8")},
      {{{query("weight"), "W8A8SC"}}, R"(not "W8A8SC")"},
      {{{query("weight"), 8}}, "not 8"},
      {{{"version", "2.0.0"}}, R"(version must be 0.0.0 or 1.0.0, not "2.0.0")"},
      {parse_json(R"({"metadata": {"quarot": {"max_tp_size": 4}}})"), "metadata.quarot rotates"},
      {Json::array(), "must hold a JSON object"},
  };
  for (const auto& [patch, message] : cases) {
    Edited model("smoothed");
    model.description.merge_patch(patch);
    EXPECT_THAT(error_of([&] { model.config(); }),
                AllOf(HasSubstr(kDescription), HasSubstr(message)));
  }
}

TEST(AscendRefusals, WeightsNeedExactlyOneDescription) {
  Edited model("w8a8-old");
  model.description = nullptr;
  EXPECT_THAT(model.error(), HasSubstr(std::string(kWeights) + " needs the " + kDescription));
  model.folder.write("quant_model_description_w8a8.json", "{}");
  model.folder.write("quant_model_description_w8a16.json", "{}");
  EXPECT_THAT(model.error(), HasSubstr("several descriptions (quant_model_description_w8a16.json"));
}

TEST(AscendRefusals, ADescriptionThatLiesIsFoundOut) {
  const auto error_with = [](const char* name, const std::string& key, const Json& value) {
    Edited model(name);
    model.description[key] = value;
    return model.error();
  };
  const std::string any = in_layer("");
  EXPECT_THAT(error_with("w4a16-groups", "version", nullptr), blames(any, "does not fit weights"));
  EXPECT_THAT(error_with("w4a8-old", "version", "1.0.0"), blames(any, "does not fit weights"));
  EXPECT_THAT(error_with("w4a16-channels", "version", nullptr), blames(any, "config.json implies"));
  EXPECT_THAT(error_with("w8a16-old", query("weight"), "W4A16"),
              blames(query("weight"), "does not fit 4 bits"));
  EXPECT_THAT(error_with("w8a16-old", query("weight"), "W8A8"),
              blames(query("weight"), "input_scale, which is missing"));
  EXPECT_THAT(error_with("w8a16-old", query("weight"), "FLOAT"), blames(query("weight"), "is I8"));
}

TEST(AscendRefusals, EveryNumberMustBeFinite) {
  const std::vector<std::pair<const char*, std::string>> cases = {
      {"w4a16-groups", query("weight_scale")},
      {"w4a16-groups", query("weight_offset")},
      {"w4a8-groups", query("weight_scale")},
      {"w4a8-groups", query("weight_scale_second")},
      {"smoothed", query("input_scale")},
      {"smoothed", query("input_offset")},
      {"smoothed", in_layer("mlp.down_proj.div.mul_scale")},
      {"experts", in_layer("self_attn.o_proj.deq_scale")},
  };
  for (const auto& [name, tensor] : cases) {
    Edited model(name);
    model.change(tensor, [](float) { return NAN; });
    EXPECT_THAT(model.error(), blames(tensor, "NaN"));
  }
}

TEST(AscendRefusals, ABadTensorIsNamed) {
  struct Case {
    const char* fixture;
    std::string name;
    TestTensor tensor;
    const char* problem;
  };
  const std::vector<Case> cases = {
      {"smoothed", query("deq_scale"), tensor_of<int64_t>("I64", {1}, {0x7FC00000}), "NaN"},
      {"smoothed", query("deq_scale"), f32_tensor({2}, {1, 1}), "should have 64 in all"},
      {"smoothed", query("input_scale"), f32_tensor({1}, {0}), "a positive number"},
      {"smoothed", query("input_offset"), f32_tensor({1}, {0.5}), "an integer from -128"},
      {"smoothed", query("input_offset"), f32_tensor({1}, {128}), "an integer from -128"},
      {"smoothed", query("quant_bias"), tensor_of<int32_t>("I32", {1}, {0}), "should have [64]"},
      {"smoothed", query("weight"), f32_tensor({1, 1}, {0}), "should be I8"},
      {"smoothed", query("weight"), {"I8", {0, 64}, ""}, "two axes"},
      {"smoothed", query("heads_rotation"), f32_tensor({1}, {1}), "rotates activations"},
      {"smoothed", in_layer("mlp.down_proj.div.mul_scale"), f32_tensor({1}, {1}), "96 in all"},
      {"w4a16-old", query("weight_scale"), f32_tensor({2, 1}, {1, 1}), "does not fit weights"},
      {"w4a16-old", query("weight_offset"), f32_tensor({2}, {1, 1}), "should have 128 in all"},
  };
  for (const auto& [fixture, name, tensor, problem] : cases) {
    Edited model(fixture);
    model.tensors[name] = tensor;
    EXPECT_THAT(model.error(), blames(name, problem));
  }
}

TEST(AscendRefusals, AMissingTensorIsNamed) {
  const std::vector<std::pair<const char*, std::string>> cases = {
      {"smoothed", query("quant_bias")},
      {"smoothed", query("weight")},
      {"smoothed", in_layer("mlp.down_proj.linear.weight")},
      {"w4a16-old", query("weight_scale")},
      {"w4a8-groups", query("weight_scale_second")},
  };
  for (const auto& [name, tensor] : cases) {
    Edited model(name);
    ASSERT_EQ(model.tensors.erase(tensor), 1);
    EXPECT_THAT(model.error(), AllOf(HasSubstr(tensor), HasSubstr("is missing")));
  }
}

}  // namespace
}  // namespace tokenmill
