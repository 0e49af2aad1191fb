#include "cli/eval/corpus.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "text/utf8.h"

namespace tokenmill::eval {
namespace {

// How far the text on one side of a cut is taken to affect the tokens on the other.
constexpr size_t kReach = 128;

void require_text(std::string_view text, const std::filesystem::path& path) {
  for (size_t at = 0; at < text.size();) {
    const Utf8Prefix character = first_character(text.substr(at));
    if (character.kind != Utf8Prefix::Kind::complete || text[at] == '\0') {
      throw Error("{} is not UTF-8 text: line {} has the byte 0x{:02X}. Save it as UTF-8",
                  path.string(), 1 + std::ranges::count(text.substr(0, at), '\n'),
                  static_cast<unsigned char>(text[at]));
    }
    at += character.size;
  }
}

// The text between two offsets, each moved back to the start of its character.
std::string_view between(std::string_view text, size_t begin, size_t end) {
  const auto align = [text](size_t at) {
    if (at >= text.size()) return text.size();
    while (at > 0 && (text[at] & 0xC0) == 0x80) --at;
    return at;
  };
  return text.substr(align(begin), align(end) - align(begin));
}

size_t back_from(size_t at) { return at - std::min(at, kReach); }

// The first place from `at` on where a word or a line ends, and no token crosses.
size_t find_cut(const Tokenizer& tokenizer, std::string_view text, size_t at) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\n' || c == '\t'; };
  for (; at < text.size(); ++at) {
    const bool ends_word = !is_blank(text[at - 1]) && text[at] == ' ';
    const bool starts_line = text[at - 1] == '\n' && !is_blank(text[at]);
    if (!ends_word && !starts_line) continue;
    const auto before = tokenizer.encode(between(text, back_from(at), at), false);
    const auto across = tokenizer.encode(between(text, back_from(at), at + kReach), false);
    if (std::ranges::mismatch(before, across).in1 == before.end()) return at;
  }
  return text.size();
}

}  // namespace

std::string read_corpus(const std::filesystem::path& path) {
  std::string text = read_text_file(path);
  require_text(text, path);
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\r' || text[at + 1] != '\n') text[kept++] = text[at];
  }
  text.resize(kept);
  return text;
}

std::vector<TokenId> opening_tokens(const Tokenizer& tokenizer) {
  std::vector<TokenId> tokens = tokenizer.encode("a", true);
  tokens.erase(std::ranges::search(tokens, tokenizer.encode("a", false)).begin(), tokens.end());
  return tokens;
}

std::vector<TokenId> encode_in_pieces(const Tokenizer& tokenizer, std::string_view text,
                                      size_t most, size_t piece_bytes) {
  std::vector<TokenId> tokens;
  for (size_t begin = 0, end = 0; begin < text.size() && tokens.size() < most; begin = end) {
    end = find_cut(tokenizer, text, begin + piece_bytes);
    // A piece is encoded after the text before it, since many tokenizers treat a start specially.
    const auto lead = tokenizer.encode(between(text, back_from(begin), begin), false);
    const auto piece = tokenizer.encode(between(text, back_from(begin), end), false);
    tokens.insert(tokens.end(), std::ranges::mismatch(lead, piece).in2, piece.end());
  }
  tokens.resize(std::min(tokens.size(), most));
  return tokens;
}

}  // namespace tokenmill::eval
