#include "layers/rotary.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "checkpoint/error_of.h"

// logits_test.cpp checks every type's values against Transformers.
namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Rotary rotary_of(const std::string& config) {
  return read_rotary(Config(std::make_shared<const Json>(parse_json(config)), "config.json"), 4);
}

TEST(Rotary, LongRopeChoosesItsFactorsByTheServedLengthUnderEachName) {
  for (const std::string type : {"longrope", "su", "yarn"}) {
    const Rotary rotary = rotary_of(
        R"({"rope_theta": 4, "max_position_embeddings": 64, "original_max_position_embeddings": 16,
            "rope_scaling": {"short_factor": [1, 2], "long_factor": [4, 8], "type": ")" +
        type + R"("}})");
    EXPECT_THAT(rotary.frequencies_for(16), ElementsAre(1.0F, 0.25F)) << type;
    EXPECT_THAT(rotary.frequencies_for(17), ElementsAre(0.25F, 0.0625F)) << type;
  }
}

TEST(Rotary, SettingsThatDoNotFitTheHeadAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"partial_rotary_factor": 0.75})", "partial_rotary_factor must select an even number"},
      {R"({"partial_rotary_factor": 1e30})", "partial_rotary_factor"},
      {R"({"rope_scaling": {"type": "mrope", "mrope_section": [1, 1, 1]}})", "add up to 2"},
      {R"({"rope_scaling": {"type": "mrope", "mrope_section": [3, 0, -1]}})", "mrope_section"},
      {R"({"rope_scaling": {"mrope_section": [1, 1, 0], "mrope_interleaved": true}})",
       "mrope_interleaved is not supported"},
      {R"({"max_position_embeddings": 8, "rope_scaling": {"type": "longrope", "long_factor": [1]}})",
       "long_factor must list 2 positive numbers"},
      {R"({"max_position_embeddings": 8, "rope_scaling": {"type": "su", "long_factor": [1, 2]}})",
       "short_factor is missing"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] { rotary_of(entry.first); }), HasSubstr(entry.second));
  }
}

}  // namespace
}  // namespace tokenmill
