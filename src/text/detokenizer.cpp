#include "text/detokenizer.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace tokenmill {

using PieceKind = Tokenizer::Piece::Kind;

Detokenizer::Detokenizer(const Tokenizer& tokenizer, std::span<const TokenId> prompt,
                         bool skip_special_tokens, std::span<const TokenId> kept_special_tokens)
    : tokenizer_(&tokenizer),
      skip_special_tokens_(skip_special_tokens),
      kept_special_tokens_(kept_special_tokens.begin(), kept_special_tokens.end()) {
  // A prompt of ids may end inside a character, which its last three bytes show.
  std::string tail;
  for (auto token = prompt.rbegin(); token != prompt.rend() && tail.size() < 3; ++token) {
    const Tokenizer::Piece piece = tokenizer.piece(*token, false);
    if (!is_shown(*token, piece)) continue;
    if (at_start_ && piece.kind == PieceKind::fallback_byte) byte_run_ = ByteRun::valid;
    at_start_ = false;
    tail.insert(0, piece.bytes);
  }
  held_ = tail.substr(tail.size() - unfinished_tail(tail));
}

std::string Detokenizer::push(TokenId token) {
  const Tokenizer::Piece piece = tokenizer_->piece(token, at_start_);
  if (!is_shown(token, piece)) return {};
  at_start_ = false;
  if (piece.kind == PieceKind::fallback_byte) return push_fallback_byte(piece.bytes);

  std::string text = byte_run_ == ByteRun::none ? "" : finish();
  held_ += piece.bytes;
  const size_t ready = held_.size() - unfinished_tail(held_);
  text += replace_invalid_utf8(std::string_view(held_).substr(0, ready));
  held_.erase(0, ready);
  return text;
}

std::string Detokenizer::finish() {
  const std::string bytes = std::exchange(held_, {});
  if (std::exchange(byte_run_, ByteRun::none) == ByteRun::none) return replace_invalid_utf8(bytes);
  std::string text;
  for (size_t i = 0; i < bytes.size(); ++i) text += kReplacementCharacter;
  return text;
}

bool Detokenizer::is_shown(TokenId token, const Tokenizer::Piece& piece) const {
  if (piece.kind == PieceKind::special) {
    return !skip_special_tokens_ || std::ranges::count(kept_special_tokens_, token) > 0;
  }
  return piece.kind != PieceKind::unknown;
}

std::string Detokenizer::push_fallback_byte(std::string_view byte) {
  if (byte_run_ == ByteRun::broken) return std::string(kReplacementCharacter);
  byte_run_ = ByteRun::valid;
  if (byte.empty()) return {};  // A space that the start of a text drops.
  held_ += byte;
  const Utf8Prefix::Kind kind = first_character(held_).kind;
  if (kind == Utf8Prefix::Kind::unfinished) return {};
  if (kind == Utf8Prefix::Kind::complete) return std::exchange(held_, {});
  std::string text = finish();
  byte_run_ = ByteRun::broken;
  return text;
}

}  // namespace tokenmill
