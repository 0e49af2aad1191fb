#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "engine/request.h"
#include "plan/image_input.h"
#include "text/grammar_spec.h"

// What a front end asks of a served model, and what it gets back.
namespace tokenmill {

struct Prompt {
  std::vector<TokenId> tokens;
  std::optional<std::string> text;   // what `tokens` were made from, if from text
  std::vector<PromptImage> images;   // their placeholders are among `tokens`
  std::vector<int32_t> token_types;  // for an encoder that is given a pair of texts
};

// How tokens become text.
struct TextOptions {
  std::vector<std::string> stop;
  bool include_stop_str_in_output = false;
  bool skip_special_tokens = true;
  std::vector<TokenId> kept_special_tokens;  // shown all the same
  bool echo = false;                         // the prompt goes first, in text and in logprobs
  bool tokens_as_ids = false;                // logprobs name a token "token_id:7"
};

// What the client called these, for error messages.
struct FieldNames {
  std::string prompt = "prompt";
  std::string max_tokens = "max_tokens";
  std::string logprobs = "logprobs";
};

struct GenerationRequest {
  std::string id;  // for the log
  EngineClock::time_point arrival = EngineClock::now();
  std::vector<Prompt> prompts;
  std::string model;  // the name that the reply carries, which may be an adapter's
  int choices_per_prompt = 1;
  std::optional<int> best_of;  // so many are generated, and the likeliest are the choices
  bool use_beam_search = false;
  double length_penalty = 1;
  SamplingParams sampling;
  std::vector<std::string> bad_words;
  std::optional<GrammarSpec> constraint;
  bool shrinks_max_tokens = false;        // to what the context leaves, instead of a refusal
  std::optional<int> default_max_tokens;  // it always shrinks
  TextOptions text;
  bool stream = false;
  int64_t priority = 0;
  std::string cache_salt;
  FieldNames fields;

  // The most sequences that run for each prompt: its candidates or beams.
  int width() const { return std::max(choices_per_prompt, best_of.value_or(1)); }
};

struct ScoredToken {
  TokenLogprob score;
  std::string text;   // always UTF-8
  std::string bytes;  // may be part of a character
};

struct ScoredPosition {
  ScoredToken chosen;
  std::vector<ScoredToken> top;  // best first
  size_t text_offset = 0;        // in characters, from the start of the choice's text
  bool has_score = true;         // a prompt's first token has none
};

struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;
};

// What a choice has gained since its last delta. A choice's deltas join to its whole reply.
struct ChoiceDelta {
  int index = 0;  // prompt * choices_per_prompt + choice
  bool is_first = false;
  std::string text;
  std::vector<TokenId> tokens;
  std::vector<ScoredPosition> logprobs;
  std::vector<ScoredPosition> prompt_logprobs;  // in the first delta
  Usage usage;                                  // of this choice, so far

  std::optional<FinishReason> finish_reason;
  std::variant<std::monostate, TokenId, std::string> stop_reason;
};

// Receives on_start, any number of on_deltas, and then on_finish or on_error. Calls come from
// worker threads, never overlap, and must not wait.
class GenerationSink {
 public:
  virtual ~GenerationSink() = default;

  // The request is valid and queued. `request` lasts as long as the calls do.
  virtual void on_start(const GenerationRequest& request) = 0;

  // Without `stream`, each choice has just one delta.
  virtual void on_deltas(std::vector<ChoiceDelta> deltas) = 0;
  virtual void on_finish(const Usage& usage) = 0;
  virtual void on_error(const std::string& message) = 0;
  // Instead of on_error, if the request's own fault showed only while it ran.
  virtual void on_refusal(const InvalidRequest& error) { on_error(error.what()); }

  // Output that the client has not taken yet.
  virtual size_t unsent_bytes() const = 0;
};

// "stop", "length", "abort" or "error".
const char* finish_reason_name(FinishReason reason);

}  // namespace tokenmill
