#pragma once

#include <span>
#include <string>
#include <vector>

#include "plan/ids.h"
#include "text/tokenizer.h"

namespace tokenmill {

// Turns one sequence's tokens into text as they come, in constant time per token. Every piece is
// UTF-8, and the pieces join to what the tokens add to the decoded prompt.
class Detokenizer {
 public:
  // `prompt` decides how the text begins: some tokenizers drop the space before a text's first
  // word. Pass an empty one to decode a text from its start, as for echo.
  // `tokenizer` must outlive this.
  Detokenizer(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
              bool skip_special_tokens);

  // The text that `token` completes. Part of a character is held back for a later token.
  std::string push(TokenId token);

  // What is still held back, as U+FFFD.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
};

}  // namespace tokenmill
