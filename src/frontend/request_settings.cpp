#include "frontend/request_settings.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/json.h"
#include "base/strings.h"

namespace tokenmill {
namespace {

// Keeps length^length_penalty finite and above zero.
constexpr double kMaxLengthPenalty = 32;

// Keys such as "7" and "07" name one token, and the last wins.
std::vector<LogitBias> read_logit_bias(const Field& field) {
  if (!field) return {};
  std::map<TokenId, double> by_token;
  for (const auto& [key, value] : field.object()->items()) {
    const auto token = parse_number<TokenId>(trim(key));
    if (!token) {
      throw InvalidRequest(field.path(), "A key of 'logit_bias' must be a token id, got '{:.40}'.",
                           key);
    }
    by_token[*token] = Field(&value, field.path()).value_or(0.0);
  }
  std::vector<LogitBias> biases;
  biases.reserve(by_token.size());
  for (const auto& [token, bias] : by_token) {
    biases.push_back({token, static_cast<float>(std::clamp(bias, -100.0, 100.0))});
  }
  return biases;
}

void read_sampling(const Field& body, SamplingParams& sampling) {
  body["temperature"].read_into(sampling.temperature);
  body["top_p"].read_into(sampling.top_p);
  body["top_k"].read_into(sampling.top_k);
  body["min_p"].read_into(sampling.min_p);
  body["presence_penalty"].read_into(sampling.presence_penalty);
  body["frequency_penalty"].read_into(sampling.frequency_penalty);
  body["repetition_penalty"].read_into(sampling.repetition_penalty);
  body["seed"].read_into(sampling.seed);
  body["max_tokens"].read_into(sampling.max_tokens);
  body["min_tokens"].read_into(sampling.min_tokens);
  body["ignore_eos"].read_into(sampling.ignore_eos);
  body["stop_token_ids"].read_into(sampling.stop_token_ids);
  body["allowed_token_ids"].read_into(sampling.allowed_token_ids);
  body["prompt_logprobs"].read_into(sampling.prompt_logprobs);
  sampling.logit_bias = read_logit_bias(body["logit_bias"]);
}

void read_text_options(const Field& body, TextOptions& text) {
  body["stop"].read_into(text.stop);
  body["include_stop_str_in_output"].read_into(text.include_stop_str_in_output);
  body["skip_special_tokens"].read_into(text.skip_special_tokens);
  body["return_tokens_as_token_ids"].read_into(text.tokens_as_ids);
}

}  // namespace

void read_request_settings(const Field& body, GenerationRequest& request) {
  read_sampling(body, request.sampling);
  read_text_options(body, request.text);
  body["n"].read_into(request.choices_per_prompt);
  body["best_of"].read_into(request.best_of);
  body["use_beam_search"].read_into(request.use_beam_search);
  body["length_penalty"].read_into(request.length_penalty);
  body["bad_words"].read_into(request.bad_words);
}

void check_choices(const GenerationRequest& request) {
  const int choices = request.choices_per_prompt;
  const int best_of = request.best_of.value_or(1);
  if (choices < 1) throw InvalidRequest("n", "'n' must be at least 1, got {}.", choices);
  if (best_of < 1)
    throw InvalidRequest("best_of", "'best_of' must be at least 1, got {}.", best_of);
  if (std::abs(request.length_penalty) > kMaxLengthPenalty) {
    throw InvalidRequest("length_penalty", "'length_penalty' must be in [-{0}, {0}], got {1}.",
                         kMaxLengthPenalty, request.length_penalty);
  }
  if (request.use_beam_search) {
    if (!request.constraint) return;
    const std::string& field = request.constraint->field;
    throw InvalidRequest(field, "'{}' is not supported with 'use_beam_search'.", field);
  }
  if (choices > 1 && request.sampling.is_greedy()) {
    throw InvalidRequest(
        "n", "'n' must be 1 when sampling is greedy ('temperature' is 0 or nearly), got {}.",
        choices);
  }
  // Some clients always send a best_of of 1.
  if (best_of > 1 && best_of < choices) {
    throw InvalidRequest("best_of", "'best_of' must be at least 'n' ({}), got {}.", choices,
                         best_of);
  }
}

}  // namespace tokenmill
