#include "engine/validation.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "scheduler/page_needs.h"

namespace tokenmill {
namespace {

// A round weighs twice the square of this many continuations, on the engine's thread.
constexpr int kMaxBeams = 256;

void validate_images(const Request& request) {
  int32_t end = 0;
  for (const PromptImage& image : request.images) {
    const bool is_inside =
        image.first_position >= end && image.end_position() <= std::ssize(request.prompt);
    if (!is_inside || !std::equal(image.input->tokens.begin(), image.input->tokens.end(),
                                  request.prompt.begin() + image.first_position)) {
      throw InvalidRequest("prompt", "The prompt lacks the tokens of the image at position {}.",
                           image.first_position);
    }
    end = image.end_position();
  }
}

void validate_length(const Request& request, int64_t output, int limit) {
  const int64_t prompt = std::ssize(request.prompt);
  if (prompt + output <= limit) return;
  const char* output_field = request.sampling.max_tokens ? "max_tokens" : "min_tokens";
  throw InvalidRequest(prompt < limit ? output_field : "prompt",
                       "This model's maximum context length is {} tokens. However, you requested "
                       "{} tokens ({} in the prompt, {} for the completion).",
                       limit, prompt + output, prompt, output);
}

void validate_pooling(const Request& request, const EngineConfig& config) {
  if (request.choices != 1) throw InvalidRequest("n", "A pooling model gives one result a prompt.");
  if (!request.token_types.empty() && request.token_types.size() != request.prompt.size()) {
    throw InvalidRequest("prompt", "The prompt has {} tokens, but {} token types.",
                         request.prompt.size(), request.token_types.size());
  }
  validate_length(request, 0, config.max_model_len);
}

// Sampled choices can take turns in a small cache, but beams move together.
void validate_beams_fit(const Request& request, const EngineConfig& config, const char* field) {
  const SchedulerConfig& cache = config.scheduler;
  const int width = request.beam_search->width;
  const int prompt = static_cast<int>(request.prompt.size());
  const int output = request.sampling.max_tokens.value_or(config.max_model_len - prompt);
  // The last token is never cached, so one round needs no more than the prompt.
  const int64_t pages = most_pages(cache, prompt + output - 1, output == 1 ? 1 : width, prompt);
  if (pages <= cache.pages) return;
  throw InvalidRequest(field,
                       "A search with {} beams of {} tokens after a prompt of {} needs {} pages of "
                       "KV cache, and the server has {}. Lower {} or max_tokens.",
                       width, output, prompt, pages, cache.pages, field);
}

void validate_beams(const Request& request, const EngineConfig& config) {
  const BeamSearchParams& params = *request.beam_search;
  if (params.width < request.choices) {
    throw InvalidRequest("best_of", "best_of must be at least n={}, got {}.", request.choices,
                         params.width);
  }
  const char* field = params.width > request.choices ? "best_of" : "n";
  if (params.width > kMaxBeams) {
    throw InvalidRequest(field, "{} must be at most {} for beam search, got {}.", field, kMaxBeams,
                         params.width);
  }
  if (!std::isfinite(params.length_penalty)) {
    throw InvalidRequest("length_penalty", "length_penalty must be finite, got {}.",
                         params.length_penalty);
  }
  if (request.sampling.max_tokens == 0) {
    throw InvalidRequest("max_tokens", "max_tokens must be at least 1 for beam search, got 0.");
  }
  if (request.constraint) {
    throw InvalidRequest("use_beam_search",
                         "use_beam_search cannot be combined with structured output.");
  }
  validate_beams_fit(request, config, field);
}

void validate_generation(const Request& request, const EngineConfig& config) {
  const SamplingParams& params = request.sampling;
  validate(params, config.vocab_size, config.max_logprobs);
  if (request.choices < 1) {
    throw InvalidRequest("n", "n must be at least 1, got {}.", request.choices);
  }
  if (!request.token_types.empty()) {
    throw InvalidRequest("prompt", "Only a pooling model takes token types.");
  }
  validate_length(request, params.max_tokens.value_or(std::max(params.min_tokens, 1)),
                  config.max_model_len);
  if (request.beam_search) validate_beams(request, config);
}

}  // namespace

void validate(const Request& request, const EngineConfig& config) {
  if (request.prompt.empty()) throw InvalidRequest("prompt", "The prompt cannot be empty.");
  validate_tokens(request.prompt, "prompt", config.vocab_size);
  validate_images(request);
  if (config.pooling) return validate_pooling(request, config);
  validate_generation(request, config);
}

void refuse_unloaded_adapter() { throw InvalidRequest("model", "The LoRA adapter is not loaded."); }

}  // namespace tokenmill
