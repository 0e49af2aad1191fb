#include "frontend/generation_defaults.h"

#include <gmock/gmock.h>

#include "base/temporary_folder.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class GenerationDefaultsTest : public testing::Test {
 protected:
  void write(std::string_view text) const { folder.write("generation_config.json", text); }
  GenerationDefaults read() const { return read_generation_defaults(options, folder.path()); }

  TemporaryFolder folder;
  FrontendOptions options;
};

TEST_F(GenerationDefaultsTest, ReadsWhatVllmReads) {
  write(
      "\xEF\xBB\xBF"
      R"({"temperature": 0.6, "top_p": 0.9, "top_k": 20, "min_p": null,
      "repetition_penalty": 1.1, "max_new_tokens": 9, "max_length": 5, "eos_token_id": [2, 7]})");
  const GenerationDefaults defaults = read();
  EXPECT_EQ(defaults.sampling.temperature, 0.6);
  EXPECT_EQ(defaults.sampling.top_p, 0.9);
  EXPECT_EQ(defaults.sampling.top_k, 20);
  EXPECT_EQ(defaults.sampling.repetition_penalty, 1.1);
  EXPECT_EQ(defaults.max_new_tokens, 9);
  EXPECT_THAT(defaults.eos_token_ids, ElementsAre(2, 7));
}

TEST_F(GenerationDefaultsTest, SkipsTransformersDefaultTopKUnlessItIsAnOverride) {
  write(R"({"top_k": 50})");
  EXPECT_EQ(read().sampling.top_k, 0);
  options.override_generation_config = R"({"top_k": 50})";
  EXPECT_EQ(read().sampling.top_k, 50);
}

TEST_F(GenerationDefaultsTest, VllmKeepsOnlyTheEndTokens) {
  write(R"({"temperature": 0.6, "eos_token_id": 7})");
  options.generation_config = "vllm";
  EXPECT_EQ(read().sampling.temperature, 1);
  EXPECT_THAT(read().eos_token_ids, ElementsAre(7));
}

TEST_F(GenerationDefaultsTest, WithoutTheFileEndTokensComeFromTheModelsConfig) {
  folder.write("config.json", R"({"eos_token_id": [3, 4]})");
  EXPECT_THAT(read().eos_token_ids, ElementsAre(3, 4));
}

TEST_F(GenerationDefaultsTest, AnotherFolderMustHaveTheFile) {
  write(R"({"temperature": 0.6})");
  options.generation_config = folder.path() / "other";
  EXPECT_THAT([&] { read(); }, ThrowsMessage<Error>(HasSubstr("--generation-config")));
  folder.write("other/generation_config.json", R"({"temperature": 0.2})");
  EXPECT_EQ(read().sampling.temperature, 0.2);
}

TEST_F(GenerationDefaultsTest, ABadValueNamesItsFileAndAnOverrideMendsIt) {
  write(R"({"top_p": 0})");
  EXPECT_THAT([&] { read(); },
              ThrowsMessage<Error>(AllOf(HasSubstr("generation_config.json"), HasSubstr("top_p"))));
  options.override_generation_config = R"({"top_p": 0.5})";
  EXPECT_EQ(read().sampling.top_p, 0.5);
}

}  // namespace
}  // namespace tokenmill
