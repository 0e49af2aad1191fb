#include "text/tokenizer.h"

#include <gmock/gmock.h>

#include <thread>

#include "base/error.h"
#include "text/utf8.h"

// The comparisons with Transformers are in test_tokenizer.py.
namespace tokenmill {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kFolder = "tests/fixtures/tokenizers/llama2";

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer(kFolder);
  EXPECT_THAT([&] { tokenizer.encode("caf\xE9 noir", false); },
              ThrowsMessage<Error>(HasSubstr("not UTF-8 at byte 3")));
}

TEST(Tokenizer, FindsTokensBySpelling) {
  const Tokenizer tokenizer(kFolder);
  EXPECT_EQ(tokenizer.find_token("</s>"), 2);
  EXPECT_EQ(tokenizer.find_token("<0x0A>"), 3 + '\n');
  EXPECT_EQ(tokenizer.find_token("no such token"), std::nullopt);
}

TEST(Tokenizer, ServesSeveralThreadsAtOnce) {
  const Tokenizer tokenizer(kFolder);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 200; ++i) {
        const std::string text = fmt::format("the mill 磨坊 {} turns {} times", thread, i);
        EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, true), true), text);
      }
    });
  }
}

TEST(Lowercase, CoversOtherScripts) { EXPECT_EQ(to_lowercase("A É ΟΔΟΣ 磨"), "a é οδος 磨"); }

}  // namespace
}  // namespace tokenmill
