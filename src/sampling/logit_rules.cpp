#include "sampling/logit_rules.h"

#include <algorithm>

#include "sampling/row_kernels.h"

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

}  // namespace

LogitRules::LogitRules(const SamplingParams& params, std::span<const TokenId> prompt)
    : allowed_(params.allowed_token_ids.value_or(std::vector<TokenId>{})),
      biases_(params.logit_bias),
      stop_tokens_(params.stop_token_ids),
      outputs_before_stop_(params.min_tokens),
      repetition_penalty_(params.repetition_penalty),
      frequency_penalty_(static_cast<float>(params.frequency_penalty)),
      presence_penalty_(static_cast<float>(params.presence_penalty)) {
  std::ranges::sort(allowed_);
  allowed_.erase(std::unique(allowed_.begin(), allowed_.end()), allowed_.end());
  for (LogitBias& entry : biases_) entry.bias = std::clamp(entry.bias, -kMaxBias, kMaxBias);
  if (params.eos_token_id) stop_tokens_.push_back(*params.eos_token_id);
  if (repetition_penalty_ != 1) {
    for (const TokenId token : prompt) seen(token);
  }
}

void LogitRules::record_output(TokenId token) {
  if (outputs_before_stop_ > 0) --outputs_before_stop_;
  if (repetition_penalty_ != 1 || frequency_penalty_ != 0 || presence_penalty_ != 0) {
    ++seen(token).outputs;
  }
}

bool LogitRules::change_logits() const {
  return !allowed_.empty() || !biases_.empty() || outputs_before_stop_ > 0 || !seen_.empty();
}

void LogitRules::apply(std::span<float> logits) const {
  if (!allowed_.empty()) rule_out_others(allowed_, logits);
  for (const LogitBias& entry : biases_) logits[entry.token] += entry.bias;
  if (outputs_before_stop_ > 0) {
    for (const TokenId token : stop_tokens_) logits[token] = kRuledOut;
  }
  apply_penalties(logits);
}

LogitRules::SeenToken& LogitRules::seen(TokenId token) {
  const auto [entry, is_new] = seen_index_.try_emplace(token, seen_.size());
  if (is_new) seen_.push_back({token});
  return seen_[entry->second];
}

void LogitRules::apply_penalties(std::span<float> logits) const {
  for (const auto [token, outputs] : seen_) {
    float& logit = logits[token];
    if (logit == kRuledOut) continue;
    const double scaled = logit > 0 ? logit / repetition_penalty_ : logit * repetition_penalty_;
    logit = static_cast<float>(std::clamp(scaled, -kMaxPenalized, kMaxPenalized));
    if (outputs == 0) continue;
    logit -= frequency_penalty_ * static_cast<float>(outputs);
    logit -= presence_penalty_;
  }
}

}  // namespace tokenmill
