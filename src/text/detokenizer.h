#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/ids.h"
#include "text/tokenizer.h"

namespace tokenmill {

// Turns one sequence's tokens into text as they come, in constant time per token. Every piece is
// UTF-8, and the pieces join to what the tokens add to the decoded prompt. There is one
// exception: where a run of byte tokens turns out not to be UTF-8, `Tokenizer::decode` blanks the
// whole run, but the characters that it had completed by then have been handed out, and stay.
class Detokenizer {
 public:
  // `prompt` decides how the text begins: some tokenizers drop the space before a text's first
  // word. Pass an empty one to decode a text from its start, as for echo.
  // `kept_special_tokens` are shown even when the others are skipped.
  // `tokenizer` must outlive this.
  Detokenizer(const Tokenizer& tokenizer, std::span<const TokenId> prompt, bool skip_special_tokens,
              std::span<const TokenId> kept_special_tokens = {});

  // The text that `token` completes. Part of a character is held back for a later token.
  std::string push(TokenId token);

  // What is still held back, as U+FFFD.
  std::string finish();

 private:
  bool is_shown(TokenId token, const Tokenizer::Piece& piece) const;
  std::string push_fallback_byte(std::string_view byte);

  const Tokenizer* tokenizer_;
  bool skip_special_tokens_;
  std::vector<TokenId> kept_special_tokens_;
  bool at_start_ = true;
  std::string held_;  // The first bytes of a character.

  // A run of byte tokens such as <0xE4> is decoded on its own. After a byte that breaks UTF-8,
  // each byte in the run stands for one U+FFFD.
  enum class ByteRun : uint8_t { none, valid, broken };
  ByteRun byte_run_ = ByteRun::none;
};

}  // namespace tokenmill
