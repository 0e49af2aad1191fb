#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

// From a text file to the tokens that are scored.
namespace tokenmill::eval {

// The file as UTF-8 with Unix line ends. Throws Error if it is not text.
std::string read_corpus(const std::filesystem::path& path);

// What the tokenizer puts before every text, such as BOS.
std::vector<TokenId> opening_tokens(const Tokenizer& tokenizer);

// The tokens of `text`, without added ones, or only the first `most` of them. It is encoded about
// `piece_bytes` at a time, because the tokenizer needs over a hundred bytes for each byte.
std::vector<TokenId> encode_in_pieces(const Tokenizer& tokenizer, std::string_view text,
                                      size_t most, size_t piece_bytes = size_t{1} << 15);

}  // namespace tokenmill::eval
