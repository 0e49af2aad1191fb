#include "checkpoint/config.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "base/temporary_folder.h"
#include "checkpoint/config_file.h"
#include "checkpoint/error_of.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;

Config config_of(std::string_view text) {
  return {std::make_shared<const Json>(parse_json(text)), "config.json"};
}

TEST(Config, ReadsEachType) {
  const Config config = config_of(R"({"n": 3, "x": 0.5, "on": true, "s": "a", "l": [1, 2]})");
  EXPECT_EQ(config.positive<int>("n"), 3);
  EXPECT_EQ(config.positive<double>("n"), 3.0);
  EXPECT_EQ(config.positive<double>("x", 7), 0.5);
  EXPECT_TRUE(config.flag("on"));
  EXPECT_EQ(config.find<std::string>("s"), "a");
  EXPECT_THAT(*config.find<std::vector<int>>("l"), ElementsAre(1, 2));
}

TEST(Config, TakesALoneItemAsAListAndAWholeFloatAsAnInteger) {
  const Config config = config_of(R"({"n": 4096.0, "s": "a"})");
  EXPECT_THAT(*config.find<std::vector<int>>("n"), ElementsAre(4096));
  EXPECT_THAT(*config.find<std::vector<std::string>>("s"), ElementsAre("a"));
}

TEST(Config, NullMeansAbsent) {
  const Config config = config_of(R"({"key": null})");
  EXPECT_EQ(config.positive<int>("key", 5), 5);
  EXPECT_FALSE(config.flag("key"));
  EXPECT_FALSE(config.section("key"));
  EXPECT_EQ(error_of([&] { config.positive<int>("key"); }), "config.json: key is missing");
  const Config completed = config.with_defaults(R"({"key": 1, "other": 2})");
  EXPECT_FALSE(completed.find<int>("key"));
  EXPECT_EQ(completed.find<int>("other"), 2);
}

TEST(Config, ErrorsNameFileKeyAndValue) {
  for (const char* value : {R"("8")", "2.5", "true", "[8]", "4294967304"}) {
    const Config config = config_of(fmt::format(R"({{"n": {}}})", value));
    EXPECT_EQ(error_of([&] { config.find<int>("n"); }),
              fmt::format("config.json: n must be a 32-bit integer, not {}", value));
  }
  const Config config = config_of(R"({"rope": {"factor": 0}, "ids": [1, "2"]})");
  EXPECT_EQ(error_of([&] { config.section("rope")->positive<double>("factor"); }),
            "config.json: rope.factor must be greater than 0, not 0");
  EXPECT_EQ(error_of([&] { config.find<std::vector<int>>("ids"); }),
            R"(config.json: ids must be a 32-bit integer or a list of them, not [1,"2"])");
  EXPECT_EQ(error_of([&] { config.section("ids"); }),
            R"(config.json: ids must be an object, not [1,"2"])");
  EXPECT_EQ(error_of([] { config_of("[]"); }), "config.json must hold a JSON object");
}

TEST(ConfigFile, MayBeAbsentButNotABrokenLink) {
  const TemporaryFolder folder;
  EXPECT_EQ(find_config_file(folder.write("a.json", R"({"n": 3})"))->positive<int>("n"), 3);
  const std::filesystem::path link = folder.path() / "b.json";
  EXPECT_FALSE(find_config_file(link).has_value());
  std::filesystem::create_symlink("gone", link);
  EXPECT_THAT(error_of([&] { find_config_file(link); }), testing::HasSubstr("cannot open"));
}

}  // namespace
}  // namespace tokenmill
