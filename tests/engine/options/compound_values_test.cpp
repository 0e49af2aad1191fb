#include <gmock/gmock.h>

#include "engine/options/parsing.h"

namespace tokenmill::options {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

TEST(ImageLimit, TakesEverySpelling) {
  for (const Arguments& arguments :
       std::vector<Arguments>{{"--limit-mm-per-prompt", R"({"image": 2, "video": 0})"},
                              {"--limit-mm-per-prompt", R"({"image": {"count": 2, "width": 9}})"},
                              {"--limit-mm-per-prompt", "video=1, image=2"},
                              {"--limit-mm-per-prompt.image", "2"}}) {
    EXPECT_EQ(parse(arguments).frontend.max_images_per_prompt, 2) << arguments.back();
  }
  EXPECT_EQ(parse({"--language-model-only"}).frontend.max_images_per_prompt, 0);
}

TEST(LoraModules, TakesPairsAndObjects) {
  const Options options = parse({"--enable-lora", "--lora-modules", "a=/x=y",
                                 R"({"name": "b", "path": "/z", "base_model_name": "m"})"});
  EXPECT_THAT(options.frontend.lora_modules,
              ElementsAre(FieldsAre("a", "/x=y", ""), FieldsAre("b", "/z", "m")));
}

TEST(Task, SetsRunnerAndConvert) {
  const EngineOptions engine = parse({"--task", "score"}).engine;
  EXPECT_EQ(engine.runner, EngineOptions::Runner::pooling);
  EXPECT_EQ(engine.convert, EngineOptions::Convert::classify);
  EXPECT_EQ(parse({"--task", "generate"}).engine.runner, EngineOptions::Runner::generate);
  EXPECT_EQ(parse({"--task", "auto"}).engine.runner, EngineOptions::Runner::automatic);
}

TEST(PoolerConfig, LeavesUnsetWhatIsNotGiven) {
  const auto pooler =
      parse({"--override-pooler-config", R"({"pooling_type": "mean", "normalize": false})"})
          .engine.pooler;
  EXPECT_THAT(pooler,
              FieldsAre(EngineOptions::Pooler::Type::mean, false, std::nullopt, std::nullopt));
}

TEST(StructuredOutputsConfig, StandsForTheOlderFlags) {
  const FrontendOptions frontend =
      parse({"--structured-outputs-config.disable_any_whitespace", "true",
             "--structured-outputs-config.reasoning_parser", "qwen3"})
          .frontend;
  EXPECT_TRUE(frontend.disable_any_whitespace);
  EXPECT_EQ(frontend.reasoning_parser, "qwen3");
}

TEST(CompoundValues, NameWhatIsWrong) {
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{"--limit-mm-per-prompt", "2"}, "image=2"},
      {{"--limit-mm-per-prompt", "image=-1"}, "at least 0"},
      {{"--limit-mm-per-prompt", "images=2"}, "--limit-mm-per-prompt.images is not supported"},
      {{"--enable-lora", "--lora-modules", "/path"}, "name=path"},
      {{"--enable-lora", "--lora-modules", "a=x", "a=y"}, "'a' twice"},
      {{"--lora-modules", "a=x"}, "needs --enable-lora"},
      {{"--enable-auto-tool-choice"}, "needs --tool-call-parser"},
      {{"--pooler-config", R"({"pooling_type": "STEP"})"}, "pooling_type STEP is not supported"}};
  for (const auto& [arguments, cause] : cases) EXPECT_THAT(failure(arguments), HasSubstr(cause));
}

}  // namespace
}  // namespace tokenmill::options
