#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "checkpoint/gguf/file.h"

// The tokens that a GGUF file lists. These throw Error.
namespace tokenmill::gguf {

// Numbered as in SentencePiece.
enum class TokenKind { normal = 1, unknown, control, user_defined, unused, byte };

struct Token {
  std::string_view text;
  TokenKind kind = TokenKind::normal;
  float score = 0;
};

// By id. Empty if the file has no tokenizer.
std::vector<Token> read_tokens(const Header& header);

// The id of the token with a role such as "bos", if the file names one of its `count` tokens.
std::optional<int> find_role(const Header& header, std::string_view role, size_t count);

// The tokens that end a reply.
std::vector<int> end_tokens(const Header& header);

}  // namespace tokenmill::gguf
