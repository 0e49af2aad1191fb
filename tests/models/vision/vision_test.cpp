#include <gmock/gmock.h>

#include <cstring>
#include <numeric>

#include "base/files.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/error_of.h"
#include "models/fixture.h"
#include "models/vision/feature_cache.h"
#include "models/vision/image_processor.h"

// The checkpoints that tests/fixtures/make_vision_models.py builds.
namespace tokenmill {
namespace {

using testing::HasSubstr;
using Inputs = std::vector<std::shared_ptr<const ImageInput>>;

const std::filesystem::path kRoot = "tests/fixtures/vision";
constexpr int kKeptRows = 8;
// Float32 throughout. The logits are of the order of 2.
constexpr float kTolerance = 2e-4F;

Image picture(const std::string& name) {
  const MappedFile file(kRoot / name);
  return decode_image({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()},
                      1 << 20);
}

Image black(int width, int height) {
  return {width, height, std::vector<uint8_t>(3 * width * height)};
}

// A prompt, and the tokens that Transformers answered with.
struct Conversation {
  std::vector<TokenId> tokens;
  std::vector<PromptImage> images;
  std::vector<float> logits;  // Of the last rows.
};

class Fixture {
 public:
  explicit Fixture(const std::string& name, const std::string& changes = "{}",
                   const std::string& processor_changes = "{}")
      : config(
            read_model_config(kRoot / name, changes, {.processor_overrides = processor_changes})),
        expected(read_json_file(kRoot / name / "expected.json")) {}

  std::shared_ptr<const ImageInput> process(const Image& image) const {
    return config.image_processor->process(image, [&](std::string_view text) {
      std::vector<TokenId> tokens;
      while (!text.empty()) {
        const std::string piece(text.substr(0, text[0] == '<' ? text.find('>') + 1 : 1));
        tokens.push_back(expected.at("pieces").at(piece));
        text.remove_prefix(piece.size());
      }
      return tokens;
    });
  }

  Conversation conversation(int index) const {
    const Json& entry = expected.at("cases").at(index);
    Inputs inputs;
    for (const Json& name : entry.at("pictures")) inputs.push_back(process(picture(name)));
    Conversation made{.tokens = entry.at("unexpanded")};
    made.images = place_images(inputs, config.image_processor->placeholder(), made.tokens);
    EXPECT_EQ(made.tokens, entry.at("prompt").get<std::vector<TokenId>>());
    for (const TokenId token : entry.at("answer")) made.tokens.push_back(token);
    made.tokens.pop_back();

    made.logits.resize(kKeptRows * config.vocab_size);
    const MappedFile file(config.folder / "expected.f32");
    const size_t bytes = made.logits.size() * sizeof(float);
    std::memcpy(made.logits.data(), file.bytes().subspan(index * bytes, bytes).data(), bytes);
    return made;
  }

  ModelConfig config;
  Json expected;
};

StepPlan plan_rows(const Conversation& input, int first, int end) {
  StepPlan plan{.tokens = {input.tokens.begin() + first, input.tokens.begin() + end},
                .sequences = {{.row_count = end - first, .first_position = first}},
                .page_tables = std::vector<PageId>(end / kPageTokenMultiple + 1)};
  std::iota(plan.page_tables.begin(), plan.page_tables.end(), 0);
  for (int position = first; position < end; ++position) {
    plan.rotary_positions.push_back(rotary_position(input.images, position));
    if (position + kKeptRows >= std::ssize(input.tokens))
      plan.logit_rows.push_back(position - first);
  }
  for (const PromptImage& image : input.images) {
    const int from = std::max(first, image.first_position);
    const int rows = std::min(end, image.end_position()) - from;
    if (rows <= 0) continue;
    plan.images.push_back({from - first, rows, from - image.first_position, image.input.get()});
  }
  return plan;
}

class Runner {
 public:
  Runner(const Fixture& fixture, const std::string& backend, LoadOptions options = {})
      : backend_(make_backend(backend)) {
    options.limits = kLimits;
    Checkpoint checkpoint(fixture.config.folder);
    model_ = load_model(fixture.config, checkpoint, *backend_, options).model;
    cache_ = backend_->make_cache({model_->cache_shape(), KvFormat::f32}, 16, kLimits);
  }

  std::vector<float> logits(const Conversation& input, int chunk_rows = kLimits.rows) {
    std::vector<float> all;
    const int length = std::ssize(input.tokens);
    for (int first = 0; first < length; first += chunk_rows) {
      const StepPlan plan = plan_rows(input, first, std::min(length, first + chunk_rows));
      model_->forward(plan, *cache_);
      std::ranges::copy(model_->logits(0, std::ssize(plan.logit_rows)), std::back_inserter(all));
    }
    return all;
  }

  float error(const Conversation& input) { return largest_difference(logits(input), input.logits); }

 private:
  static constexpr StepLimits kLimits{.rows = 200, .positions = 200};

  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Model> model_;
  std::unique_ptr<KvCache> cache_;
};

const std::string kIdefics = "tiny-idefics3";
const std::string kQwen = "tiny-qwen2.5-vl";

std::string fastest_backend() { return backend_names().at(1); }

using Vision = testing::TestWithParam<std::string>;

TEST_P(Vision, MatchesTransformersOnEveryBackend) {
  const Fixture fixture(GetParam());
  for (const std::string& backend : backend_names()) {
    Runner runner(fixture, backend);
    for (const int index : {0, 1}) {
      EXPECT_LT(runner.error(fixture.conversation(index)), kTolerance) << backend << ", " << index;
    }
  }
}

TEST_P(Vision, StaysCloseWithSixteenAndEightBitWeights) {
  const Fixture fixture(GetParam());
  const auto error_with = [&](const LoadOptions& options) {
    return Runner(fixture, fastest_backend(), options).error(fixture.conversation(1));
  };
  EXPECT_LT(error_with({.narrow_to = FloatType::f16}), 0.02);
  EXPECT_LT(error_with({.narrow_to = FloatType::bf16}), 0.2);
  EXPECT_LT(error_with({.quantization = WeightFormat::int8}), 0.5);
}

TEST_P(Vision, StepsThatCutAnImageChangeNoBit) {
  const Fixture fixture(GetParam());
  const Conversation input = fixture.conversation(1);
  const std::vector<float> whole = Runner(fixture, fastest_backend()).logits(input);
  for (const int rows : {1, 7}) {
    EXPECT_EQ(Runner(fixture, fastest_backend()).logits(input, rows), whole) << rows;
  }
}

TEST_P(Vision, ARepeatedImageIsNotEncodedAgain) {
  const Fixture fixture(GetParam());
  Runner runner(fixture, fastest_backend());
  Conversation input = fixture.conversation(0);
  runner.logits(input);
  // Its pixels are not looked at, for as long as its digest is the same.
  const auto blanked = std::make_shared<ImageInput>(*input.images[0].input);
  std::ranges::fill(blanked->pixels, 0);
  input.images[0].input = blanked;
  EXPECT_LT(runner.error(input), kTolerance);
  ++blanked->digest[0];
  EXPECT_GT(runner.error(input), 100 * kTolerance);
}

TEST_P(Vision, SizesImagesAsTransformersDoes) {
  const Fixture fixture(GetParam());
  Runner runner(fixture, fastest_backend());
  for (const Json& row : fixture.expected.at("sizes")) {
    const auto input = fixture.process(black(row[0], row[1]));
    ASSERT_EQ(input->tokens.size(), row[2]) << row;
    // The extreme shapes come first. They must fit the tower's buffers.
    if (row[0] != 1 && row[1] != 1) continue;
    EXPECT_FALSE(runner.logits({input->tokens, {{input}}}).empty());
  }
}

TEST_P(Vision, TheDigestTellsShapesAndPixelsApart) {
  const Fixture fixture(GetParam());
  const auto digest = [&](const Image& image) { return fixture.process(image)->digest; };
  Image speck = black(4, 6);
  speck.rgb.back() = 1;
  EXPECT_EQ(digest(black(4, 6)), digest(black(4, 6)));
  EXPECT_NE(digest(black(4, 6)), digest(black(6, 4)));
  EXPECT_NE(digest(black(4, 6)), digest(speck));
}

INSTANTIATE_TEST_SUITE_P(Families, Vision, testing::Values(kIdefics, kQwen), [](const auto& test) {
  return test.param == kQwen ? "Qwen2_5_VL" : "Idefics3";
});

// Some keys of a section, as an override for the whole of it.
std::string changed(const std::string& model, const std::string& section,
                    const std::string& patch) {
  Json json = read_json_file(kRoot / model / "config.json").at(section);
  json.merge_patch(parse_json(patch));
  return dump_json({{section, json}});
}

TEST(VisionTolerance, IsExceededByAWrongWindowRotaryOrScale) {
  const auto error_with = [](const Fixture& fixture) {
    return Runner(fixture, fastest_backend()).error(fixture.conversation(0));
  };
  for (const std::string& changes :
       {changed(kQwen, "vision_config", R"({"window_size": 24})"),
        changed(kQwen, "vision_config", R"({"fullatt_block_indexes": [2]})"),
        changed(kQwen, "vision_config", R"({"rope_parameters": {"rope_theta": 1000}})"),
        changed(kQwen, "text_config", R"({"rope_parameters": {"mrope_section": [3, 2, 3]}})")}) {
    EXPECT_GT(error_with(Fixture(kQwen, changes)), 20 * kTolerance) << changes;
  }
  EXPECT_GT(error_with(Fixture(kIdefics, "{}", R"({"image_std": 0.5})")), 20 * kTolerance);
}

TEST(VisionConfig, QwensPublishedFormGivesTheSameLogits) {
  Json flat = read_json_file(kRoot / kQwen / "config.json").at("text_config");
  flat.erase("model_type");
  flat.update(parse_json(R"({"text_config": null, "rope_parameters": null, "rope_theta": 100,
      "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}})"));
  const Fixture fixture(kQwen, dump_json(flat), R"({"min_pixels": 150, "max_pixels": 1800})");
  EXPECT_LT(Runner(fixture, fastest_backend()).error(fixture.conversation(1)), kTolerance);
}

TEST(VisionConfig, SmolVlmIsAnotherNameForIdefics3) {
  const Fixture fixture(
      kIdefics,
      R"({"architectures": ["SmolVLMForConditionalGeneration"], "model_type": "smolvlm"})");
  EXPECT_LT(Runner(fixture, fastest_backend()).error(fixture.conversation(0)), kTolerance);
}

TEST(VisionConfig, QwensOtherTensorNamesLoadButNotWithoutTheProcessorsFile) {
  EditedModel edited("../vision/" + kQwen);
  edited.replace_prefix("model.", "text.");  // In two moves, as the new prefix extends the old.
  edited.replace_prefix("text.", "model.language_model.");
  edited.replace_prefix("visual.", "model.visual.");
  ASSERT_TRUE(edited.tensors.contains("model.visual.merger.ln_q.weight"));
  EXPECT_THAT(error_of([&] { edited.config(); }), HasSubstr("no preprocessor_config.json"));

  const Json settings = read_json_file(kRoot / kQwen / "processor_config.json");
  edited.folder.write("preprocessor_config.json", dump_json(settings.at("image_processor")));
  Fixture fixture(kQwen);
  const Conversation input = fixture.conversation(0);
  fixture.config = edited.config();
  EXPECT_LT(Runner(fixture, fastest_backend()).error(input), kTolerance);
}

TEST(VisionConfig, QwensHugeImagesShrinkUnlessTheOperatorAllowsThem) {
  const EditedModel edited("../vision/" + kQwen);
  edited.folder.write("preprocessor_config.json", R"({"max_pixels": 1000000})");
  const auto tokens_with = [&](const std::string& overrides) {
    return read_model_config(edited.folder.path(), "{}", {.processor_overrides = overrides})
        .image_processor->process(black(600, 600), {})
        ->tokens.size();
  };
  EXPECT_EQ(tokens_with("{}"), 4096);
  EXPECT_EQ(tokens_with(R"({"max_pixels": 1000000})"), 10'000);
}

TEST(VisionConfig, OverridesChangeTheProcessor) {
  const Image wide = picture("wide.png");
  EXPECT_EQ(Fixture(kIdefics, "{}", R"({"do_image_splitting": false})").process(wide)->tiles, 1);
  EXPECT_EQ(Fixture(kIdefics, "{}", R"({"size": {"longest_edge": 36}})").process(wide)->tiles, 5);
  EXPECT_EQ(Fixture(kQwen, "{}", R"({"max_pixels": 600})").process(wide)->tokens.size(), 15);
}

TEST(VisionConfig, BadSettingsAreRefusedByName) {
  const auto refusal = [](const std::string& model, const std::string& changes,
                          const std::string& processor_changes) {
    return error_of([&] { const Fixture fixture(model, changes, processor_changes); });
  };
  EXPECT_THAT(refusal(kQwen, R"({"vision_config": null})", "{}"),
              HasSubstr("vision_config is missing"));
  EXPECT_THAT(refusal(kQwen, R"({"image_token_id": 288})", "{}"), HasSubstr("image_token_id"));
  EXPECT_THAT(refusal(kQwen, "{}", R"({"merge_size": 3})"), HasSubstr("merge_size must be 2"));
  EXPECT_THAT(refusal(kQwen, "{}", R"({"max_pixels": 0})"), HasSubstr("max_pixels"));
  // The product of these two wraps to 0, and the window is divided by it.
  EXPECT_THAT(
      refusal(kQwen, R"({"vision_config": {"patch_size": 65536, "spatial_merge_size": 65536}})",
              "{}"),
      HasSubstr("patch_size must be at most"));
  EXPECT_THAT(refusal(kIdefics, R"({"vision_config": {"image_size": 2000000000}})", "{}"),
              HasSubstr("image_size must be at most"));
  EXPECT_THAT(refusal(kIdefics, "{}", R"({"resample": 0})"), HasSubstr("resample"));
  EXPECT_THAT(refusal(kIdefics, R"({"scale_factor": 3})", "{}"), HasSubstr("scale_factor"));
  EXPECT_THAT(refusal(kIdefics, "{}", R"({"max_image_size": {"longest_edge": 32}})"),
              HasSubstr("max_image_size"));
}

TEST(VisionRequests, AThinImageOrAStrayPlaceholderIsTheRequestsFault) {
  const Fixture fixture(kQwen);
  EXPECT_THROW(fixture.process(black(201, 1)), InvalidRequest);
  const Inputs one = {fixture.process(black(8, 8))};
  for (std::vector<TokenId> prompt : {std::vector{1, 2}, std::vector{7, 1, 7}}) {
    EXPECT_THROW(place_images(one, 7, prompt), InvalidRequest);
  }
}

TEST(FeatureCache, ForgetsWhatWasUsedLongestAgo) {
  FeatureCache cache(2 * sizeof(float));
  std::vector<int> encoded;
  for (const int tile : {0, 1, 0, 2, 0, 1}) {
    const std::span<const float> features = cache.find_or_encode({}, tile, [&] {
      encoded.push_back(tile);
      return std::vector<float>(1, tile);
    });
    EXPECT_EQ(features[0], tile);
  }
  EXPECT_THAT(encoded, testing::ElementsAre(0, 1, 2, 1));
}

}  // namespace
}  // namespace tokenmill
