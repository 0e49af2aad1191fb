#include "base/files.h"

#include <gmock/gmock.h>

#include <fstream>

#include "base/error.h"
#include "base/temporary_folder.h"

namespace tokenmill {
namespace {

using namespace std::string_literals;

TEST(ReadTextFile, GivesUtf8HoweverTheFileWasSaved) {
  const TemporaryFolder folder;
  for (const std::string& saved :
       {"n\xC3\xA9"s, "\xEF\xBB\xBFn\xC3\xA9"s, "\xFF\xFEn\0\xE9\0"s, "\xFE\xFF\0n\0\xE9"s}) {
    std::ofstream(folder.path() / "text") << saved;
    EXPECT_EQ(read_text_file(folder.path() / "text"), "n\xC3\xA9");
  }
}

TEST(Files, ErrorsNameThePath) {
  const TemporaryFolder folder;
  for (const auto& path : {folder.path(), folder.path() / "absent"}) {
    const auto names_it = testing::ThrowsMessage<Error>(testing::HasSubstr(path.string()));
    EXPECT_THAT([&] { read_text_file(path); }, names_it);
    EXPECT_THAT([&] { const MappedFile file(path); }, names_it);
  }
}

}  // namespace
}  // namespace tokenmill
