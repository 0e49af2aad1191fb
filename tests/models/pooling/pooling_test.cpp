#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <numeric>

#include "base/json.h"
#include "checkpoint/error_of.h"
#include "models/fixture.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

// Float32 rounding gives about 0.00001. The faults in MisreadingShows give over 0.01.
constexpr float kTolerance = 2e-4f;
constexpr StepLimits kLimits{.rows = 128, .positions = 80};

fs::path folder_of(const std::string& name) { return "tests/fixtures/pooling/" + name; }

class Pooler {
 public:
  explicit Pooler(const ModelConfig& config, const std::string& backend = "reference",
                  std::optional<WeightFormat> quantization = {})
      : rules_(config.pooling),
        backend_(make_backend(backend)),
        model_(load_model(config, *backend_, {.quantization = quantization, .limits = kLimits})
                   .model) {}

  // Runs the cases in one step, and gives their results end to end.
  std::vector<float> results(const Json& cases) {
    const StepPlan plan = plan_of(cases);
    // An encoder caches nothing, so any shape serves.
    const CacheShape& shape = model_->cache_shape();
    const auto cache =
        backend_->make_cache({shape.layers > 0 ? shape : CacheShape{1, 1, 1, 32}, KvFormat::f32},
                             static_cast<int>(plan.page_tables.size()), kLimits);
    model_->forward(plan, *cache);
    std::vector<float> all;
    for (int index = 0; index < std::ssize(plan.logit_rows); ++index) {
      const std::span<const float> state = model_->states(index, 1);
      const float square = std::inner_product(state.begin(), state.end(), state.begin(), 0.0f);
      for (const float value : state)
        all.push_back(rules_.normalizes ? value / std::sqrt(square) : value);
    }
    return all;
  }

 private:
  StepPlan plan_of(const Json& cases) const {
    StepPlan plan;
    for (const Json& input : cases) {
      const auto tokens = input["input_ids"].get<std::vector<TokenId>>();
      const int first = static_cast<int>(plan.tokens.size());
      const int rows = static_cast<int>(tokens.size());
      const int pages = kLimits.positions / kPageTokenMultiple;
      const int table = static_cast<int>(plan.page_tables.size());
      plan.sequences.push_back({first, rows, 0, table, pages});
      for (int page = 0; page < pages; ++page) plan.page_tables.push_back(table + page);
      plan.tokens.insert(plan.tokens.end(), tokens.begin(), tokens.end());
      for (const int type : input.value("token_type_ids", Json::array()))
        plan.token_types.push_back(type);
      for (int row = rules_.rows == PooledRows::all ? 0 : rows - 1; row < rows; ++row) {
        plan.logit_rows.push_back(first + row);
      }
    }
    return plan;
  }

  PoolingRules rules_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Model> model_;
};

Json inputs_of(const std::string& name) {
  return read_json_file(folder_of(name) / "expected.json");
}

std::vector<float> expected_of(const Json& cases) {
  std::vector<float> all;
  for (const Json& input : cases)
    all.insert(all.end(), input["result"].begin(), input["result"].end());
  return all;
}

class PoolingModel : public testing::TestWithParam<std::string> {
 protected:
  const ModelConfig config = read_model_config(folder_of(GetParam()));
  const Json cases = inputs_of(GetParam());
};

TEST_P(PoolingModel, MatchesItsOwnLibrary) {
  for (const std::string& backend : backend_names()) {
    const std::vector<float> results = Pooler(config, backend).results(cases);
    ASSERT_EQ(results.size(), expected_of(cases).size());
    EXPECT_LT(largest_difference(results, expected_of(cases)), kTolerance) << backend;
  }
}

TEST_P(PoolingModel, GivesTheSameBitsAloneAndInABatch) {
  for (const auto format :
       {std::optional<WeightFormat>(), {WeightFormat::int8}, {WeightFormat::mxfp6}}) {
    Pooler pooler(config, backend_names().at(1), format);
    std::vector<float> alone;
    for (const Json& input : cases) {
      std::ranges::copy(pooler.results(Json::array({input})), std::back_inserter(alone));
    }
    EXPECT_EQ(pooler.results(cases), alone);
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, PoolingModel,
                         testing::Values("bert-every-mode", "bert-classifier", "xlm-roberta-dense",
                                         "xlm-roberta-reranker", "qwen3-last-token",
                                         "qwen2-classifier"));

TEST(Pooling, MisreadingShows) {
  const auto error = [](const std::string& name, const char* overrides, const Json& cases) {
    return largest_difference(Pooler(read_model_config(folder_of(name), overrides)).results(cases),
                              expected_of(cases));
  };
  EXPECT_GT(error("xlm-roberta-dense", R"({"pad_token_id": 0})", inputs_of("xlm-roberta-dense")),
            0.01);
  Json untyped = inputs_of("bert-classifier");
  EXPECT_GT(error("bert-classifier", R"({"hidden_act": "relu"})", untyped), 0.01);
  for (Json& input : untyped) input.erase("token_type_ids");
  EXPECT_GT(error("bert-classifier", "{}", untyped), 0.01);
}

TEST(Pooling, UnpooledRowsStartWithTheFirstTokensState) {
  const Json cases = Json::array({inputs_of("bert-every-mode")[1]});
  const auto results = [&](const char* type) {
    const ModelUse use{.pooling_type = type};
    return Pooler(read_model_config(folder_of("bert-every-mode"), "{}", use)).results(cases);
  };
  const std::vector<float> all = results("ALL");
  const std::vector<float> first = results("cls");
  ASSERT_EQ(all.size(), first.size() * cases[0]["input_ids"].size());
  EXPECT_TRUE(std::equal(first.begin(), first.end(), all.begin()));
  EXPECT_TRUE(std::equal(all.end() - std::ssize(first), all.end(), results("LAST").begin()));
}

TEST(Pooling, ReadsLabelsAndTheirActivation) {
  const auto rules = [](const std::string& name, const char* overrides = "{}") {
    return read_model_config(folder_of(name), overrides).pooling;
  };
  EXPECT_THAT(rules("bert-classifier").labels, ElementsAre("sour", "bland", "sweet"));
  EXPECT_EQ(rules("bert-classifier").activation, ScoreActivation::softmax);
  EXPECT_EQ(
      rules("bert-classifier", R"({"problem_type": "multi_label_classification"})").activation,
      ScoreActivation::sigmoid);
  EXPECT_EQ(rules("xlm-roberta-reranker").activation, ScoreActivation::sigmoid);
  EXPECT_EQ(rules("xlm-roberta-reranker",
                  R"({"sentence_transformers": {"activation_fn": "torch.nn.Identity"}})")
                .activation,
            ScoreActivation::none);
}

class EditedRecipe : public testing::Test {
 protected:
  EditedRecipe() {
    fs::copy(folder_of("xlm-roberta-dense"), folder.path(), fs::copy_options::recursive);
  }

  ModelConfig with(const std::string& file, const std::string& text) {
    std::ofstream(folder.path() / file) << text;
    return read_model_config(folder.path());
  }

  std::string refusal(const std::string& file, const std::string& text) {
    return error_of([&] { Pooler pooler(with(file, text)); });
  }

  TemporaryFolder folder;
};

TEST_F(EditedRecipe, TakesTheOlderSpellings) {
  EXPECT_EQ(with("sentence_bert_config.json", R"({"max_seq_length": 75})").max_length, 75);
  const Json cases = inputs_of("xlm-roberta-dense");
  const ModelConfig config = with("1_Pooling/config.json", R"({"pooling_mode_cls_token": false,
                                                               "pooling_mode_mean_tokens": true})");
  EXPECT_LT(largest_difference(Pooler(config).results(cases), expected_of(cases)), kTolerance);
}

TEST_F(EditedRecipe, NamesWhatItCannotFollow) {
  EXPECT_THAT(refusal("1_Pooling/config.json", R"({"pooling_mode": ["cls", "max"]})"),
              HasSubstr("in_features is 40, but the module before it gives 80"));
  EXPECT_THAT(refusal("1_Pooling/config.json", R"({"pooling_mode": "median"})"),
              HasSubstr("pooling_mode median is not supported"));
  EXPECT_THAT(refusal("modules.json", R"([{"type": "custom.Pooling"}])"),
              HasSubstr("custom.Pooling is not supported"));
  EXPECT_THAT(
      refusal("modules.json", R"([{"type": "sentence_transformers.Pooling", "path": "../x"}])"),
      HasSubstr("path must be the name of a folder"));
}

}  // namespace
}  // namespace tokenmill
