#include <gmock/gmock.h>

#include "base/files.h"
#include "base/json.h"
#include "checkpoint/error_of.h"
#include "models/fixture.h"

// The adapters that tests/fixtures/make_adapters.py has PEFT build.
namespace tokenmill {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using Logits = std::vector<float>;

constexpr StepLimits kLimits{.rows = 200, .positions = 48};
constexpr int kMaxRank = 32;

fs::path adapter_folder(const std::string& name) { return "tests/fixtures/adapters/" + name; }

// What PEFT computes with an adapter.
LogitsCase peft_case(const std::string& name) {
  const Json expected = read_json_file(adapter_folder(name) / "expected.json");
  const MappedFile file(adapter_folder(name) / "expected.f32");
  Logits logits(file.bytes().size() / sizeof(float));
  decode_floats(FloatType::f32, file.bytes().data(), logits);
  return {fixture_folder(expected.at("base")),
          name,
          "{}",
          expected.at("tokens"),
          expected.at("positions"),
          logits};
}

class Base {
 public:
  explicit Base(const LogitsCase& input, const std::string& backend = "reference",
                std::optional<WeightFormat> quantization = {})
      : input_(input),
        backend_(make_backend(backend)),
        model_(
            load_model(input.config(), *backend_, {.quantization = quantization, .limits = kLimits})
                .model) {}

  Model* operator->() { return model_.get(); }

  // Runs the case's tokens once for each adapter, all in one step.
  std::vector<Logits> run(const std::vector<AdapterId>& adapters) {
    const CacheSpec spec{model_->cache_shape(), KvFormat::f32};
    StepPlan plan;
    int pages = 0;
    for (const AdapterId adapter : adapters) {
      pages += pages_for(input_, spec);
      add_span(input_, 0, std::ssize(input_.tokens), spec, pages, plan);
      plan.sequences.back().adapter = adapter;
    }
    const auto cache = backend_->make_cache(spec, pages, kLimits);
    model_->forward(plan, *cache);
    std::vector<Logits> logits;
    const int count = std::ssize(input_.positions);
    for (int i = 0; i < std::ssize(adapters); ++i) {
      const std::span<float> rows = model_->logits(i * count, count);
      logits.emplace_back(rows.begin(), rows.end());
    }
    return logits;
  }

 private:
  LogitsCase input_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Model> model_;
};

TEST(Adapter, MatchesPeft) {
  for (const char* name :
       {"llama-all", "llama-values", "llama-patterns", "phi3-fused", "gpt2-transposed"}) {
    const LogitsCase wanted = peft_case(name);
    for (const std::string& backend : backend_names()) {
      Base base(wanted, backend);
      base->load_adapter(0, adapter_folder(name), kMaxRank);
      const std::vector<Logits> logits = base.run({kNoAdapter, 0});
      EXPECT_GT(largest_difference(logits[0], wanted.logits), 1) << name << " on " << backend;
      EXPECT_LT(largest_difference(logits[1], wanted.logits), 2e-4) << name << " on " << backend;
    }
  }
}

TEST(Adapter, GivesTheSameBitsInAMixedBatchOnAnyBase) {
  const LogitsCase wanted = peft_case("llama-all");
  const std::vector<AdapterId> mixed = {1, 0, kNoAdapter, 1};
  for (const auto quantization : {std::optional<WeightFormat>(), std::optional(WeightFormat::int8),
                                  std::optional(WeightFormat::mxfp6)}) {
    Base base(wanted, backend_names().at(1), quantization);
    const Logits plain = base.run({kNoAdapter})[0];
    base->load_adapter(0, adapter_folder("llama-all"), kMaxRank);
    base->load_adapter(1, adapter_folder("llama-values"), kMaxRank);
    const std::vector<Logits> together = base.run(mixed);
    for (size_t i = 0; i < mixed.size(); ++i) EXPECT_EQ(together[i], base.run({mixed[i]})[0]);
    EXPECT_EQ(together[2], plain);
    EXPECT_LT(largest_difference(together[1], wanted.logits),
              largest_difference(plain, wanted.logits) / 4);

    base->unload_adapter(1);
    EXPECT_EQ(base.run({kNoAdapter, 0}), (std::vector{plain, together[1]}));
  }
}

// An adapter for one of tiny-llama's modules, to spoil.
class BadAdapter : public testing::Test {
 protected:
  std::string refusal(const std::string& config_patch = "{}", int max_rank = kMaxRank) {
    Json config = read_json_file(adapter_folder("llama-values") / "adapter_config.json");
    config.merge_patch(parse_json(config_patch));
    folder_.write("adapter_config.json", dump_json(config));
    folder_.write("adapter_model.safetensors", safetensors_file(tensors_));
    return error_of([&] { base_->load_adapter(0, folder_.path(), max_rank); });
  }

  std::string module_ = "base_model.model.model.layers.1.self_attn.v_proj";
  TestTensors tensors_ = {
      {module_ + ".lora_A.weight", f32_tensor({4, 64}, std::vector<float>(256))},
      {module_ + ".lora_B.weight", f32_tensor({64, 4}, std::vector<float>(256))}};
  TemporaryFolder folder_;
  Base base_{peft_case("llama-values")};
};

TEST_F(BadAdapter, SettingsAreRefusedByNameAndChangeNothing) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"use_dora": true})", "use_dora is set, but DoRA is not supported"},
      {R"({"peft_type": "IA3"})", "IA3"},
      {R"({"modules_to_save": ["lm_head"]})", "modules_to_save"},
      {R"({"alora_invocation_tokens": [5]})", "alora_invocation_tokens"},
      {R"({"bias": "all"})", "bias must be none"},
      {R"({"init_lora_weights": "pissa_niter_4"})", "pissa_niter_4"},
      {R"({"r": 0})", "r must be greater than 0"},
      {R"({"lora_alpha": "big"})", "lora_alpha"},
      {R"({"rank_pattern": {"(v_proj": 4}})", "(v_proj is not a regular expression"},
      {R"({"rank_pattern": [4]})", "rank_pattern"},
      {R"({"r": 8})", "shape [4, 64], but this model and adapter_config.json imply [8, 64]"}};
  for (const auto& [patch, message] : cases) EXPECT_THAT(refusal(patch), HasSubstr(message));
  EXPECT_THAT(refusal("{}", 2), HasSubstr("has rank 4, which is more than --max-lora-rank 2"));

  EXPECT_EQ(refusal(R"({"modules_to_save": [], "init_lora_weights": "gaussian"})", 4), "no error");
  EXPECT_EQ(base_.run({0}), base_.run({kNoAdapter}));
}

TEST_F(BadAdapter, TensorsWithNoPlaceAreRefusedByName) {
  for (const std::string name : {"base_model.model.model.embed_tokens.lora_embedding_A",
                                 "base_model.model.model.layers.2.self_attn.v_proj.lora_A.weight",
                                 "base_model.model.lm_head.weight"}) {
    tensors_[name] = f32_tensor({1, 1}, {0});
    EXPECT_THAT(refusal(), HasSubstr("cannot apply tensor " + name));
    tensors_.erase(name);
  }
}

TEST_F(BadAdapter, MissingPartsAreNamed) {
  const auto load = [&] { return error_of([&] { base_->load_adapter(0, folder_.path(), 4); }); };
  EXPECT_THAT(load(), HasSubstr("it has no adapter_config.json"));
  folder_.write("adapter_config.json", "{}");
  EXPECT_THAT(load(), HasSubstr("adapter_model.safetensors is missing"));
  tensors_.erase(module_ + ".lora_B.weight");
  EXPECT_THAT(refusal(), AllOf(HasSubstr(module_), HasSubstr("lora_B.weight is missing")));
  tensors_.clear();
  EXPECT_THAT(refusal(), HasSubstr("has no tensors"));
}

}  // namespace
}  // namespace tokenmill
