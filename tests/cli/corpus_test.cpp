#include "cli/eval/corpus.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cstdint>

namespace tokenmill::eval {
namespace {

const Tokenizer& byte_level() {
  static const Tokenizer tokenizer("tests/fixtures/models/tiny-llama");
  return tokenizer;
}

// It starts every text with a space, and its tokens may hold several.
const Tokenizer& sentence_piece() {
  static const Tokenizer tokenizer("tests/fixtures/tokenizers/llama2");
  return tokenizer;
}

RC_GTEST_PROP(Corpus, PiecesGiveTheTokensOfTheWholeText, ()) {
  const auto parts = rc::gen::element<std::string>("the", " mill", " ", "   ", "\n", "\n\n", "'s",
                                                   "1887", ".", "é", "水車", "<|im_end|>", "\t");
  std::string text;
  for (const auto& part : *rc::gen::container<std::vector<std::string>>(150, parts)) text += part;
  const size_t piece_bytes = *rc::gen::inRange(1, 200);
  const size_t most = *rc::gen::inRange(0, 600);
  for (const Tokenizer* tokenizer : {&byte_level(), &sentence_piece()}) {
    std::vector<TokenId> whole = tokenizer->encode(text, false);
    RC_ASSERT(encode_in_pieces(*tokenizer, text, SIZE_MAX, piece_bytes) == whole);
    if (whole.size() > most) whole.resize(most);
    RC_ASSERT(encode_in_pieces(*tokenizer, text, most, piece_bytes) == whole);
  }
}

TEST(Corpus, OpeningTokensAreWhatTheTokenizerAdds) {
  EXPECT_EQ(opening_tokens(byte_level()), std::vector<TokenId>{});
  EXPECT_EQ(opening_tokens(sentence_piece()), std::vector<TokenId>{1});
}

}  // namespace
}  // namespace tokenmill::eval
