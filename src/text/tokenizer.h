#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

namespace bridge {
struct Tokenizer;
}

// Text to ids and back, as Transformers' AutoTokenizer does it. Any thread may call any method.
// An id outside the vocabulary (models pad their embeddings) stands for no text.
class Tokenizer {
 public:
  // Reads tokenizer.json, or else SentencePiece's tokenizer.model, and their companions. Throws
  // Error if they are missing or damaged.
  explicit Tokenizer(const std::filesystem::path& folder);
  Tokenizer(Tokenizer&&) noexcept;
  ~Tokenizer();

  // `add_special_tokens` adds what the model expects around a text, such as BOS.
  // Throws Error if `text` is not UTF-8.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;

  // One text or a pair as an encoder takes it, with its special tokens. If there would be more than
  // `max_tokens` in all, the longer text loses its end first. Throws Error if none would be left.
  struct Encoding {
    std::vector<TokenId> ids;
    std::vector<int32_t> type_ids;  // Which text each token belongs to, for models that ask.
  };
  Encoding encode_pair(std::string_view first, std::optional<std::string_view> second,
                       std::optional<int> max_tokens = {}) const;

  // Always UTF-8: bytes that form no character become U+FFFD.
  std::string decode(std::span<const TokenId> tokens, bool skip_special_tokens) const;

  // The token as the vocabulary spells it, such as "Ġcat" or "<0x0A>".
  std::string token_string(TokenId token) const;

  // What the token adds in the middle of a text, such as " cat". May be part of a character.
  std::string token_bytes(TokenId token) const;

  // `token_bytes` as UTF-8, with U+FFFD for part of a character.
  std::string token_text(TokenId token) const;

  // The same bytes, with what the Detokenizer needs to join them.
  struct Piece {
    enum class Kind : uint8_t { unknown, text, special, fallback_byte };
    Kind kind;
    std::string bytes;
  };
  Piece piece(TokenId token, bool starts_text) const;

  std::optional<TokenId> find_token(std::string_view token_string) const;
  bool is_special(TokenId token) const;
  std::optional<TokenId> eos_token() const;

  // One past the highest id, added tokens included.
  int vocabulary_size() const;

 private:
  friend class GrammarCompiler;
  const bridge::Tokenizer* handle() const;

  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace tokenmill
