#include "checkpoint/gguf/vocabulary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace tokenmill::gguf {
namespace {

// A file keeps only one of the end tokens that generation_config.json lists.
constexpr std::string_view kUsualEnds[] = {"<|endoftext|>", "<|im_end|>",   "<|end_of_text|>",
                                           "<|eot_id|>",    "<|eom_id|>",   "<|end|>",
                                           "<eos>",         "<end_of_turn>"};

std::vector<double> read_for_each(const Header& header, const std::string& key, size_t count) {
  std::vector<double> values = header.numbers(key);
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!values.empty() && (values.size() != count || !std::ranges::all_of(values, is_finite))) {
    header.settings().reject(key, fmt::format("must hold a number for each of {} tokens", count));
  }
  return values;
}

}  // namespace

std::vector<Token> read_tokens(const Header& header) {
  const std::vector<std::string_view> texts = header.texts("tokenizer.ggml.tokens");
  if (texts.empty()) return {};
  const auto kinds = read_for_each(header, "tokenizer.ggml.token_type", texts.size());
  const auto scores = read_for_each(header, "tokenizer.ggml.scores", texts.size());
  std::vector<Token> tokens(texts.size());
  for (size_t id = 0; id < tokens.size(); ++id) {
    tokens[id].text = texts[id];
    if (!scores.empty()) tokens[id].score = static_cast<float>(scores[id]);
    if (!kinds.empty() && kinds[id] >= 1 && kinds[id] <= static_cast<int>(TokenKind::byte)) {
      tokens[id].kind = static_cast<TokenKind>(static_cast<int>(kinds[id]));
    }
  }
  return tokens;
}

std::optional<int> find_role(const Header& header, std::string_view role, size_t count) {
  // Some files say "none" with -1, or with its unsigned form.
  const auto id = header.settings().find<double>(fmt::format("tokenizer.ggml.{}_token_id", role));
  if (!id || *id < 0 || *id >= static_cast<double>(count)) return std::nullopt;
  return static_cast<int>(*id);
}

std::vector<int> end_tokens(const Header& header) {
  const std::vector<Token> tokens = read_tokens(header);
  std::vector<int> ends;
  const auto add = [&](int id) {
    if (std::ranges::count(ends, id) == 0) ends.push_back(id);
  };
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const std::optional<int> id = find_role(header, role, tokens.size())) add(*id);
  }
  for (int id = 0; id < std::ssize(tokens); ++id) {
    if (std::ranges::count(kUsualEnds, tokens[id].text) > 0) add(id);
  }
  return ends;
}

}  // namespace tokenmill::gguf
