#pragma once

#include <cstddef>
#include <cstdint>

// The C interface of the Rust crate; src/ffi/ is the other side.
//
// A function that returns bool leaves its result in `out` if true and a message there if false.
// A panic counts as a failure. Any thread may use a handle, but only one at a time if it is not
// const.
namespace tokenmill::bridge {

struct Tokenizer;
struct Template;
struct GrammarCompiler;
struct Matcher;

// Borrowed for one call. `data` may be null when `size` is 0.
struct Text {
  const char* data;
  size_t size;
};

// Starts zeroed, is filled by one call, and goes back to `tokenmill_buffer_free`.
struct Buffer {
  char* data;
  size_t size;
};

struct Vocabulary {
  uint32_t size;
  int64_t eos_token;  // -1 for none.
};

enum class TokenKind : uint8_t { unknown, text, special, fallback_byte };

struct TemplateTraits {
  bool loops_over_content;
  bool names_developer_role;
};

extern "C" {

void tokenmill_buffer_free(Buffer buffer);

// `definition` is tokenizer.json or tokenizer.model; `settings` is JSON for `Settings` in
// src/settings.rs.
bool tokenmill_tokenizer_new(Text definition, Text settings, Tokenizer** tokenizer,
                             Vocabulary* vocabulary, Buffer* out);
void tokenmill_tokenizer_free(Tokenizer* tokenizer);

// The result is the bytes of an array of uint32_t.
bool tokenmill_tokenizer_encode(const Tokenizer* tokenizer, Text text, bool add_special_tokens,
                                Buffer* out);

// The result is two arrays of uint32_t: the ids, then their type ids. `second` may be null.
bool tokenmill_tokenizer_encode_pair(const Tokenizer* tokenizer, Text first, const Text* second,
                                     size_t max_tokens, Buffer* out);

bool tokenmill_tokenizer_decode(const Tokenizer* tokenizer, const uint32_t* ids, size_t count,
                                bool skip_special_tokens, Buffer* out);
bool tokenmill_tokenizer_spell(const Tokenizer* tokenizer, uint32_t id, Buffer* out);

// `id` becomes -1 if there is no such token.
bool tokenmill_tokenizer_find(const Tokenizer* tokenizer, Text spelling, int64_t* id, Buffer* out);

// The bytes that the token adds to a text, as its first token or a later one.
bool tokenmill_tokenizer_piece(const Tokenizer* tokenizer, uint32_t id, bool is_first,
                               TokenKind* kind, Buffer* out);

bool tokenmill_to_lowercase(Text text, Buffer* out);

bool tokenmill_template_new(Text source, uint64_t max_steps, Template** compiled,
                            TemplateTraits* traits, Buffer* out);
void tokenmill_template_free(Template* compiled);

// `scopes` is a JSON array of objects, whose members are the variables. Later ones win.
bool tokenmill_template_render(const Template* compiled, Text scopes, Buffer* out);

bool tokenmill_grammar_compiler_new(const Tokenizer* tokenizer, uint32_t vocabulary_size,
                                    const uint32_t* end_tokens, size_t end_count,
                                    GrammarCompiler** compiler, Buffer* out);
void tokenmill_grammar_compiler_free(GrammarCompiler* compiler);

// `spec` is JSON for `Spec` in src/grammar/spec.rs.
bool tokenmill_grammar_compile(const GrammarCompiler* compiler, Text spec, Matcher** matcher,
                               Buffer* out);
// How many compilations of the process have run out of time, and have not ended yet.
size_t tokenmill_grammar_overdue();

bool tokenmill_matcher_copy(const Matcher* matcher, Matcher** copy, Buffer* out);
void tokenmill_matcher_free(Matcher* matcher);
bool tokenmill_matcher_fill_mask(Matcher* matcher, uint32_t* words, size_t count, Buffer* out);
bool tokenmill_matcher_consume(Matcher* matcher, uint32_t token, bool* allowed, Buffer* out);
bool tokenmill_matcher_roll_back(Matcher* matcher, size_t count, Buffer* out);

// The result is 32-bit ids.
bool tokenmill_matcher_special_tokens(const Matcher* matcher, Buffer* out);

// The result is RGB bytes, row by row.
bool tokenmill_image_decode(Text file, uint64_t max_pixels, uint32_t* width, uint32_t* height,
                            Buffer* out);
bool tokenmill_data_url_decode(Text url, Buffer* out);
}

}  // namespace tokenmill::bridge
