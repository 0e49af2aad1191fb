#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "plan/ids.h"
#include "text/grammar_spec.h"

namespace tokenmill {

class Tokenizer;
namespace bridge {
struct Matcher;
}

// How far one sequence has come in a grammar. One thread at a time may use it, but a copy goes its
// own way, on any thread. Copying is cheap, and a const matcher may be copied from many threads.
//
// The methods throw InvalidRequest if the grammar turns out too costly to follow, or leads to where
// no token fits. That fails one request, and the matcher is of no more use.
class GrammarMatcher {
 public:
  GrammarMatcher(const GrammarMatcher& other);
  GrammarMatcher(GrammarMatcher&& other) noexcept;
  GrammarMatcher& operator=(GrammarMatcher other) noexcept;
  ~GrammarMatcher();

  // Sets bit `id % 32` of word `id / 32` for the tokens that may come next, and clears the rest.
  // The end tokens are allowed where the text is complete, and nothing else once it cannot go on.
  // Mostly takes well under a millisecond, but some grammars take tens of them.
  void fill_mask(std::span<uint32_t> mask);

  // Moves past a token. Returns false, and stays, exactly if the mask would not allow it.
  [[nodiscard]] bool consume(TokenId token);

  // Takes back the last `count` consumed tokens.
  void roll_back(size_t count);

  // The special tokens that the grammar names, other than end tokens. They are part of its text.
  std::vector<TokenId> special_tokens() const;

 private:
  friend class GrammarCompiler;
  GrammarMatcher(bridge::Matcher* handle, std::string field);

  bridge::Matcher* handle_;
  std::string field_;
};

// A compiled grammar is a matcher at its start. Each sequence takes a copy.
using Grammar = std::shared_ptr<const GrammarMatcher>;

struct GrammarLimits {
  int schema_bytes = 2 << 20;  // Also of a list of choices or a structural tag.
  int grammar_bytes = 256 << 10;
  int regex_bytes = 32 << 10;
  double cpu_seconds = 2;
};

// Compiles grammars for one model, and keeps the latest. Any thread may call it. Making one costs
// nothing: the first `compile` indexes the vocabulary.
class GrammarCompiler {
 public:
  // A compilation that runs out of time cannot be stopped. It goes on at the lowest priority, and
  // too many are doing so.
  class Busy : public Error {
   public:
    using Error::Error;
  };

  // `vocabulary_size` is the width of the model's logits. Ids that the tokenizer lacks are never
  // allowed. `tokenizer` must outlive this, but matchers need neither.
  GrammarCompiler(const Tokenizer& tokenizer, int vocabulary_size, std::vector<TokenId> end_tokens,
                  GrammarLimits limits = {});
  ~GrammarCompiler();

  // Throws InvalidRequest, with the reason, if the spec is broken or cannot be enforced in full.
  // May throw Busy for one that is not among the latest.
  Grammar compile(const GrammarSpec& spec) const;

 private:
  class State;
  std::unique_ptr<State> state_;
  GrammarLimits limits_;
};

}  // namespace tokenmill
