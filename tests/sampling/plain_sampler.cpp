#include "sampling/plain_sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace tokenmill::plain {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

int occurrences(const std::vector<TokenId>& tokens, TokenId token) {
  return static_cast<int>(std::count(tokens.begin(), tokens.end(), token));
}

bool completes_bad_word(TokenId token, const SamplingParams& params, std::vector<TokenId> output) {
  output.push_back(token);
  for (const std::vector<TokenId>& word : params.bad_words) {
    if (word.size() > output.size()) continue;
    if (word == std::vector(output.end() - std::ssize(word), output.end())) return true;
  }
  return false;
}

// In float, like vLLM, so that the same tokens tie.
double apply_rules(float logit, TokenId token, const SamplingParams& params,
                   const std::vector<TokenId>& prompt, const std::vector<TokenId>& output) {
  if (params.allowed_token_ids && occurrences(*params.allowed_token_ids, token) == 0) return kNever;
  if (!params.bad_words.empty() && completes_bad_word(token, params, output)) return kNever;
  for (const LogitBias& entry : params.logit_bias) {
    if (entry.token == token) logit += std::clamp(entry.bias, -100.F, 100.F);
  }
  const bool stops = token == params.eos_token_id || occurrences(params.stop_token_ids, token) > 0;
  if (stops && std::ssize(output) < params.min_tokens) return kNever;
  const int count = occurrences(output, token);
  if (count + occurrences(prompt, token) > 0) {
    logit = logit > 0 ? logit / params.repetition_penalty : logit * params.repetition_penalty;
  }
  logit -= static_cast<float>(params.frequency_penalty) * count;
  logit -= static_cast<float>(params.presence_penalty) * (count > 0 ? 1 : 0);
  return logit;
}

void truncate(std::vector<double>& logits, const SamplingParams& params) {
  const std::vector<TokenId> order = ranking(logits);
  const double best = logits[order[0]];
  for (double& logit : logits) {
    if (std::exp(logit - best) < params.min_p) logit = kNever;
  }
  if (params.top_k > 0 && params.top_k <= std::ssize(logits)) {
    const double last = logits[order[params.top_k - 1]];
    for (double& logit : logits) {
      if (logit < last) logit = kNever;
    }
  }
  if (params.top_p == 1) return;
  const std::vector<double> logprobs = log_softmax(logits);
  double running = 0;
  for (size_t place = order.size() - 1; place > 0; --place) {
    running += std::exp(logprobs[order[place]]);
    if (running <= 1 - params.top_p) logits[order[place]] = kNever;
  }
}

}  // namespace

std::vector<double> process(const std::vector<float>& raw, const SamplingParams& params,
                            const std::vector<TokenId>& prompt,
                            const std::vector<TokenId>& output) {
  std::vector<double> logits(raw.size());
  for (TokenId token = 0; token < std::ssize(raw); ++token) {
    logits[token] = apply_rules(raw[token], token, params, prompt, output);
  }
  if (params.temperature == 0) return logits;
  for (double& logit : logits) logit /= std::max(params.temperature, 0.01);
  truncate(logits, params);
  return logits;
}

std::vector<double> log_softmax(std::vector<double> logits) {
  const double best = *std::max_element(logits.begin(), logits.end());
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - best);
  for (double& logit : logits) logit = logit - best - std::log(total);
  return logits;
}

std::vector<TokenId> ranking(const std::vector<double>& logits) {
  std::vector<TokenId> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](TokenId a, TokenId b) {
    return std::pair(-logits[a], a) < std::pair(-logits[b], b);
  });
  return order;
}

}  // namespace tokenmill::plain
