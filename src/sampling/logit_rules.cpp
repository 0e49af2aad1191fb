#include "sampling/logit_rules.h"

#include <algorithm>
#include <bit>

namespace tokenmill {
namespace {

constexpr float kMaxBias = 100;
// An extreme repetition penalty must not make a logit infinite, even after the temperature.
constexpr double kMaxPenalized = 1e30;

void rule_out_others(std::span<const TokenId> allowed, std::span<float> logits) {
  TokenId next = 0;
  for (const TokenId token : allowed) {
    std::fill(logits.begin() + next, logits.begin() + token, kRuledOut);
    next = token + 1;
  }
  std::fill(logits.begin() + next, logits.end(), kRuledOut);
}

std::vector<TokenId> ascending_set(std::vector<TokenId> tokens, std::optional<TokenId> also = {}) {
  if (also) tokens.push_back(*also);
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

}  // namespace

LogitRules::LogitRules(const SamplingParams& params, std::span<const TokenId> prompt)
    : params_(&params),
      allowed_(ascending_set(params.allowed_token_ids.value_or(std::vector<TokenId>{}))),
      stop_tokens_(ascending_set(params.stop_token_ids, params.eos_token_id)) {
  if (params.repetition_penalty != 1) {
    for (const TokenId token : prompt) seen(token);
  }
}

void LogitRules::record_output(TokenId token) {
  output_.push_back(token);
  if (params_->repetition_penalty != 1 || params_->frequency_penalty != 0 ||
      params_->presence_penalty != 0) {
    ++seen(token).outputs;
  }
}

bool LogitRules::change_logits() const {
  return !allowed_.empty() || !params_->bad_words.empty() || !params_->logit_bias.empty() ||
         is_too_short() || !seen_.empty();
}

void LogitRules::apply(std::span<float> logits, TokenMask mask) const {
  if (!allowed_.empty()) rule_out_others(allowed_, logits);
  rule_out_bad_words(logits);
  for (const LogitBias& entry : params_->logit_bias) {
    logits[entry.token] += std::clamp(entry.bias, -kMaxBias, kMaxBias);
  }
  rule_out_stops(logits, mask);
  apply_penalties(logits);
}

LogitRules::SeenToken& LogitRules::seen(TokenId token) {
  const auto [entry, is_new] = seen_index_.try_emplace(token, seen_.size());
  if (is_new) seen_.push_back({token});
  return seen_[entry->second];
}

bool LogitRules::has_only_stop_tokens(TokenMask mask) const {
  int64_t allowed = 0;
  for (const uint32_t word : mask) allowed += std::popcount(word);
  return allowed == std::ranges::count_if(stop_tokens_, [&](TokenId t) { return allows(mask, t); });
}

void LogitRules::rule_out_bad_words(std::span<float> logits) const {
  for (const std::vector<TokenId>& word : params_->bad_words) {
    if (word.size() > output_.size() + 1) continue;
    if (std::equal(word.rbegin() + 1, word.rend(), output_.rbegin())) {
      logits[word.back()] = kRuledOut;
    }
  }
}

void LogitRules::rule_out_stops(std::span<float> logits, TokenMask mask) const {
  const bool avoids_eos = !mask.empty() && params_->ignore_eos && params_->eos_token_id;
  if (!avoids_eos && !is_too_short()) return;
  if (!mask.empty() && has_only_stop_tokens(mask)) return;
  if (avoids_eos) logits[*params_->eos_token_id] = kRuledOut;
  if (!is_too_short()) return;
  for (const TokenId token : stop_tokens_) logits[token] = kRuledOut;
}

void LogitRules::apply_penalties(std::span<float> logits) const {
  const double repetition = params_->repetition_penalty;
  const auto frequency = static_cast<float>(params_->frequency_penalty);
  const auto presence = static_cast<float>(params_->presence_penalty);
  for (const auto [token, outputs] : seen_) {
    float& logit = logits[token];
    if (logit == kRuledOut) continue;
    const double scaled = logit > 0 ? logit / repetition : logit * repetition;
    logit = static_cast<float>(std::clamp(scaled, -kMaxPenalized, kMaxPenalized));
    if (outputs == 0) continue;
    logit -= frequency * static_cast<float>(outputs);
    logit -= presence;
  }
}

}  // namespace tokenmill
