#include "frontend/choice_decoder.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace tokenmill {
namespace {

class ChoiceDecoderTest : public testing::Test {
 protected:
  static RequestUpdate update_for(std::span<const TokenId> tokens, bool is_last) {
    RequestUpdate update{.tokens = {tokens.begin(), tokens.end()}};
    for (const TokenId token : tokens) update.logprobs.push_back({.chosen = {.token = token}});
    if (is_last) update.finish_reason = FinishReason::length;
    return update;
  }

  // Feeds the tokens in groups of at most `group`, and joins the deltas.
  ChoiceDelta decode(std::span<const TokenId> tokens, size_t group) const {
    ChoiceDecoder decoder(tokenizer, request, 0);
    ChoiceDelta whole;
    while (!decoder.finished()) {
      const size_t count = std::min(group, tokens.size());
      decoder.add(update_for(tokens.first(count), count == tokens.size()));
      tokens = tokens.subspan(count);
      ChoiceDelta delta = decoder.take_pending();
      delta.text.insert(0, whole.text);
      delta.tokens.insert(delta.tokens.begin(), whole.tokens.begin(), whole.tokens.end());
      delta.logprobs.insert(delta.logprobs.begin(), whole.logprobs.begin(), whole.logprobs.end());
      whole = std::move(delta);
    }
    return whole;
  }

  Tokenizer tokenizer{"tests/fixtures/models/tiny-llama"};
  GenerationRequest request{.prompts = {{.tokens = tokenizer.encode("Say:", false)}}};
};

TEST_F(ChoiceDecoderTest, TokensPastAStopStringLeaveNoTrace) {
  request.text.stop = {"7"};
  const std::vector<TokenId> tokens = tokenizer.encode("56789", false);
  ASSERT_EQ(tokens.size(), 5);
  const ChoiceDelta reply = decode(tokens, tokens.size());
  EXPECT_EQ(reply.text, "56");
  EXPECT_EQ(reply.tokens, tokenizer.encode("567", false));
  EXPECT_EQ(reply.logprobs.size(), 3);
  EXPECT_EQ(reply.usage.completion_tokens, 3);
  EXPECT_EQ(reply.finish_reason, FinishReason::stop);
  EXPECT_EQ(std::get<std::string>(reply.stop_reason), "7");
}

TEST_F(ChoiceDecoderTest, AnyGroupingOfTokensGivesTheTextUpToTheStop) {
  const std::vector<std::string> words = {"a", "b", " the", "红", "🦩", "\n"};
  std::mt19937 random(1);
  const auto sentence = [&](size_t length) {
    std::string text;
    while (length-- > 0) text += words[random() % words.size()];
    return text;
  };
  for (int trial = 0; trial < 300; ++trial) {
    const std::string text = sentence(1 + random() % 20);
    request.text.stop = {sentence(1 + random() % 3)};
    const std::vector<TokenId> tokens = tokenizer.encode(text, false);
    const ChoiceDelta single = decode(tokens, 1);
    const ChoiceDelta grouped = decode(tokens, 2 + random() % 30);
    ASSERT_EQ(single.text, text.substr(0, text.find(request.text.stop[0])));
    ASSERT_EQ(grouped.text, single.text);
    ASSERT_EQ(grouped.tokens, single.tokens);
    ASSERT_EQ(grouped.finish_reason, single.finish_reason);
    ASSERT_EQ(grouped.logprobs.back().text_offset, single.logprobs.back().text_offset);
  }
}

TEST_F(ChoiceDecoderTest, EchoSurvivesAnAbortBeforeThePromptIsScored) {
  request.text.echo = true;
  request.sampling.prompt_logprobs = 1;
  ChoiceDecoder decoder(tokenizer, request, 0);
  decoder.add({.finish_reason = FinishReason::abort});
  EXPECT_EQ(decoder.pending().text, "Say:");
  EXPECT_TRUE(decoder.pending().prompt_logprobs.empty());
  EXPECT_EQ(decoder.pending().finish_reason, FinishReason::abort);
}

}  // namespace
}  // namespace tokenmill
