#include "text/gguf_tokenizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/vocabulary.h"

namespace tokenmill {
namespace {

using gguf::Header;
using gguf::Token;
using gguf::TokenKind;

constexpr const char* kAdvice = "use --tokenizer to name the model that this file was made from";
constexpr const char* kRuleKey = "tokenizer.ggml.pre";

// As in each model's own tokenizer.json.
constexpr const char* kGpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kQwen2Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
    R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kTekkenWords =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// How a byte-level tokenizer cuts text into words. The file holds only the rule's name.
struct WordRule {
  std::vector<std::string_view> names;
  std::vector<const char*> patterns;  // Each cuts the pieces that the one before it leaves.
  bool keeps_known_words = false;     // A word that is a token is not built from merges.
  bool composes = false;              // Unicode NFC comes first.
  bool adds_bos = false;              // Unless the file says.
};

const std::vector<WordRule>& word_rules() {
  static const std::vector<WordRule> rules = {
      {.names = {"gpt-2"}, .patterns = {kGpt2Words}},
      {.names = {"smollm", "starcoder", "refact", "minerva-7b"},
       .patterns = {R"(\p{N})", kGpt2Words}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "pixtral", "falcon3"},
       .patterns = {kLlama3Words},
       .keeps_known_words = true,
       .adds_bos = true},
      {.names = {"smaug-bpe", "dbrx"}, .patterns = {kLlama3Words}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {kQwen2Words}, .composes = true},
      {.names = {"tekken"},
       .patterns = {kTekkenWords},
       .keeps_known_words = true,
       .adds_bos = true},
      {.names = {"deepseek-coder"},
       .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)",
                    R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", R"(\p{N})"}},
  };
  return rules;
}

// Files from before the rules had names say nothing, or "default".
bool names_rule(const Header& header) {
  return header.settings().find<std::string>(kRuleKey).value_or("default") != "default";
}

std::string rule_name(const Header& header, const std::vector<Token>& tokens) {
  if (names_rule(header)) return *header.settings().find<std::string>(kRuleKey);
  const auto architecture = header.settings().find<std::string>("general.architecture");
  if (architecture.value_or("").starts_with("qwen")) return "qwen2";
  const bool is_llama3 = std::ranges::count(tokens, "<|begin_of_text|>", &Token::text) > 0;
  return is_llama3 ? "llama-bpe" : "gpt-2";
}

const WordRule& word_rule(const Header& header, const std::vector<Token>& tokens) {
  const std::string name = rule_name(header, tokens);
  for (const WordRule& rule : word_rules()) {
    if (std::ranges::count(rule.names, name) > 0) return rule;
  }
  header.settings().reject(kRuleKey, fmt::format("{:.80} is not supported; {}", name, kAdvice));
}

// If not, it is SentencePiece's kind.
bool is_byte_level(const Header& header, const std::vector<Token>& tokens) {
  if (tokens.empty()) throw Error("{} holds no tokenizer; {}", header.file_name(), kAdvice);
  constexpr const char* kKey = "tokenizer.ggml.model";
  const std::string model = header.settings().find<std::string>(kKey).value_or("(none)");
  if (model == "gpt2" || model == "llama") return model == "gpt2";
  header.settings().reject(
      kKey, fmt::format("{:.80} is not supported (gpt2 and llama are); {}", model, kAdvice));
}

// Tokens that only pad the list to the embedding's size stand for no text, so they are left out.
Json list_pieces(std::vector<Token> tokens) {
  while (!tokens.empty() && tokens.back().kind == TokenKind::unused) tokens.pop_back();
  Json pieces = Json::array();
  for (const Token& token : tokens) {
    pieces.push_back(Json::array({token.text, token.score, static_cast<int>(token.kind)}));
  }
  return pieces;
}

Json describe_byte_level(const Header& header, const std::vector<Token>& tokens) {
  const WordRule& rule = word_rule(header, tokens);
  if (!names_rule(header)) {
    log::warning("{} does not say how to split words, so the rule of {} is used. To be sure, {}",
                 header.file_name(), rule.names.front(), kAdvice);
  }
  const std::vector<std::string_view> merges = header.texts("tokenizer.ggml.merges");
  if (merges.empty()) {
    header.settings().reject("tokenizer.ggml.merges", fmt::format("is missing; {}", kAdvice));
  }
  return {{"merges", merges},
          {"patterns", rule.patterns},
          {"keeps_known_words", rule.keeps_known_words},
          {"composes", rule.composes}};
}

Json chat_templates(const Header& header) {
  Json templates = Json::object();
  const auto add = [&](std::string_view name, const std::string& key) {
    if (auto text = header.settings().find<std::string>(key)) templates[std::string(name)] = *text;
  };
  add("default", "tokenizer.chat_template");
  for (const std::string_view name : header.texts("tokenizer.chat_templates")) {
    add(name, fmt::format("tokenizer.chat_template.{}", name));
  }
  return templates;
}

}  // namespace

std::string read_gguf_tokenizer(const std::filesystem::path& path) {
  const gguf::File file(path);
  const std::vector<Token> tokens = gguf::read_tokens(file.header());
  Json definition = Json::object();
  if (is_byte_level(file.header(), tokens)) {
    definition["byte_level"] = describe_byte_level(file.header(), tokens);
  }
  definition["pieces"] = list_pieces(tokens);
  return dump_json(definition);
}

Json read_gguf_tokenizer_config(const std::filesystem::path& path) {
  const gguf::File file(path);
  const Header& header = file.header();
  const std::vector<Token> tokens = gguf::read_tokens(header);
  const auto flag = [&](std::string_view name, bool fallback) {
    return header.settings().find<bool>(fmt::format("tokenizer.ggml.{}", name)).value_or(fallback);
  };
  const bool byte_level = is_byte_level(header, tokens);
  Json config = {
      {"tokenizer_class", byte_level ? "TokenizersBackend" : "LlamaTokenizer"},
      {"add_prefix_space", !byte_level && flag("add_space_prefix", true)},
      {"add_bos_token", flag("add_bos_token", !byte_level || word_rule(header, tokens).adds_bos)},
      {"add_eos_token", flag("add_eos_token", false)},
      {"chat_template", chat_templates(header)}};
  for (const auto& [role, name] : {std::pair{"bos", "bos_token"},
                                   {"eos", "eos_token"},
                                   {"unknown", "unk_token"},
                                   {"padding", "pad_token"}}) {
    const std::optional<int> id = gguf::find_role(header, role, tokens.size());
    // A null keeps the class from adding a token of its own.
    const bool is_token = id && tokens[*id].kind != TokenKind::unused;
    config[name] = is_token ? Json(tokens[*id].text) : Json();
  }
  return config;
}

}  // namespace tokenmill
