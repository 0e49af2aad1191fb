#include "base/json.h"

#include <gmock/gmock.h>

#include <fstream>

#include "base/error.h"
#include "base/temporary_folder.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

TEST(ParseJson, AgreesWithTheLibrarysOwnParser) {
  for (const char* text : {R"({"z":1,"a":[true,null,-2.5e3,{"k":"\u00e9"}],"m":{},"z":[]})", "[]",
                           "18446744073709551615", R"("text")"}) {
    EXPECT_EQ(dump_json(parse_json(text)), Json::parse(text).dump());
  }
}

TEST(ParseJson, StopsAtTheDepthLimit) {
  EXPECT_EQ(dump_json(parse_json("[[[]]]", 3)), "[[[]]]");
  EXPECT_THAT([] { parse_json("[[[[]]]]", 3); }, ThrowsMessage<Error>(HasSubstr("3 levels")));
  EXPECT_THROW(parse_json(std::string(1'000'000, '[')), Error);
}

TEST(ParseJson, LocatesAnErrorWithoutQuotingTheInput) {
  EXPECT_THAT([] { parse_json("{\n\"a\": \"secret"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("line 2"), Not(HasSubstr("secret")))));
  for (const char* text : {"", "{} x", "\"caf\xE9\"", R"("\ud83e")", "1e999"}) {
    EXPECT_THROW(parse_json(text), Error) << text;
  }
}

TEST(ReadJsonFile, TakesPythonsConstantsOutsideStrings) {
  const TemporaryFolder folder;
  std::ofstream(folder.path() / "a.json") << R"([NaN, -Infinity, "\"NaN\\", Infinity])";
  EXPECT_EQ(dump_json(read_json_file(folder.path() / "a.json")), R"([null,null,"\"NaN\\",null])");
}

}  // namespace
}  // namespace tokenmill
