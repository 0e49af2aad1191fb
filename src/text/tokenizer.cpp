#include "text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "bridge/call.h"
#include "checkpoint/gguf/file.h"
#include "text/gguf_tokenizer.h"
#include "text/tokenizer_config.h"
#include "text/utf8.h"

namespace tokenmill {

// The bridge's ids are unsigned, which puts negative ones outside the vocabulary too.
static_assert(sizeof(TokenId) == sizeof(uint32_t));

namespace {

std::filesystem::path find_definition(const std::filesystem::path& folder) {
  if (gguf::is_gguf(folder)) return folder;
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (std::filesystem::exists(folder / name)) return folder / name;
  }
  throw Error(
      "{} has no tokenizer.json or tokenizer.model, and other formats are not supported. Name a "
      "model that has the same tokenizer with --tokenizer, or write the file with Transformers: "
      "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
      folder.string());
}

std::string read_definition(const std::filesystem::path& path) {
  if (gguf::is_gguf(path)) return read_gguf_tokenizer(path);
  if (path.extension() == ".json") return read_text_file(path);
  const MappedFile file(path);
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

}  // namespace

struct Tokenizer::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { bridge::tokenmill_tokenizer_free(handle); }

  bridge::Tokenizer* handle = nullptr;
  bridge::Vocabulary vocabulary{};
};

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path path = find_definition(folder);
  const std::string definition = read_definition(path);
  const TokenizerConfig config = read_tokenizer_config(folder);
  auto state = std::make_unique<State>();
  try {
    bridge::call(bridge::tokenmill_tokenizer_new, bridge::borrow(definition),
                 bridge::borrow(config.bridge_settings), &state->handle, &state->vocabulary);
  } catch (const Error& error) {
    throw Error("cannot load {}: {}", path.string(), error.what());
  }
  state_ = std::move(state);
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special_tokens) const {
  return bridge::to_ids(bridge::call(bridge::tokenmill_tokenizer_encode, state_->handle,
                                     bridge::borrow(text), add_special_tokens));
}

Tokenizer::Encoding Tokenizer::encode_pair(std::string_view first,
                                           std::optional<std::string_view> second,
                                           std::optional<int> max_tokens) const {
  const bridge::Text second_text = bridge::borrow(second.value_or(""));
  const std::vector<TokenId> both = bridge::to_ids(bridge::call(
      bridge::tokenmill_tokenizer_encode_pair, state_->handle, bridge::borrow(first),
      second ? &second_text : nullptr, max_tokens ? std::max(*max_tokens, 0) : SIZE_MAX));
  const auto middle = both.begin() + std::ssize(both) / 2;
  return {.ids = {both.begin(), middle}, .type_ids = {middle, both.end()}};
}

std::string Tokenizer::decode(std::span<const TokenId> tokens, bool skip_special_tokens) const {
  return bridge::call(bridge::tokenmill_tokenizer_decode, state_->handle,
                      reinterpret_cast<const uint32_t*>(tokens.data()), tokens.size(),
                      skip_special_tokens);
}

std::string Tokenizer::token_string(TokenId token) const {
  return bridge::call(bridge::tokenmill_tokenizer_spell, state_->handle, token);
}

std::string Tokenizer::token_bytes(TokenId token) const { return piece(token, false).bytes; }

std::string Tokenizer::token_text(TokenId token) const {
  return replace_invalid_utf8(token_bytes(token));
}

Tokenizer::Piece Tokenizer::piece(TokenId token, bool starts_text) const {
  bridge::TokenKind kind{};
  std::string bytes =
      bridge::call(bridge::tokenmill_tokenizer_piece, state_->handle, token, starts_text, &kind);
  return {static_cast<Piece::Kind>(kind), std::move(bytes)};
}

std::optional<TokenId> Tokenizer::find_token(std::string_view token_string) const {
  int64_t id = -1;
  bridge::call(bridge::tokenmill_tokenizer_find, state_->handle, bridge::borrow(token_string), &id);
  return id < 0 ? std::nullopt : std::optional<TokenId>(id);
}

bool Tokenizer::is_special(TokenId token) const {
  return piece(token, false).kind == Piece::Kind::special;
}

std::optional<TokenId> Tokenizer::eos_token() const {
  const int64_t id = state_->vocabulary.eos_token;
  return id < 0 ? std::nullopt : std::optional<TokenId>(id);
}

const bridge::Tokenizer* Tokenizer::handle() const { return state_->handle; }

int Tokenizer::vocabulary_size() const { return static_cast<int>(state_->vocabulary.size); }

}  // namespace tokenmill
