#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/mask_workers.h"
#include "engine/request.h"
#include "sampling/logit_rules.h"
#include "sampling/sampler.h"

namespace tokenmill {

// A row of logits or states.
struct OutputRow {
  int position = 0;   // The one after the row's own, which its logits predict.
  TokenId input = 0;  // The row's own token, which may be a guess.
  std::span<float> values;
};

// These fill in an update's last fields.
void end_with_failure(RequestUpdate& update, const std::exception& failure);
// Returns false, and does nothing, unless the request stops at `token`.
bool end_if_stop_token(RequestUpdate& update, const Request& request, TokenId token);

// One sampled continuation of a prompt: how it picks tokens, when it ends, and what it has yet to
// report. One thread at a time may use it.
class Choice {
 public:
  // `request` has a seed and a max_tokens by now, and must outlive this.
  Choice(const Request& request, int index, int vocab_size);

  // Precedes the step that gives the choice's next logits.
  void ask_for_masks(std::span<const TokenId> draft, MaskWorkers& workers);

  // Takes rows in order, and ignores those after a wrong guess. Holds one whose mask is late.
  void read_row(Sampler& sampler, const OutputRow& row);
  void hold(std::shared_ptr<const std::vector<float>> logits) { held_ = std::move(logits); }
  bool is_holding() const { return held_ != nullptr; }
  bool is_due() const { return is_holding() && has_mask(); }
  void read_held(Sampler& sampler);

  // What another model's logits would give at `position`, under the rules as they stand now.
  std::optional<TokenId> guess(Sampler& sampler, std::span<float> logits, int position) const;

  int prompt_length() const { return static_cast<int>(request_.prompt.size()); }
  int max_length() const { return prompt_length() + *request_.sampling.max_tokens; }
  bool has_ended() const { return has_ended_; }
  // What has been read since the last call: tokens, a finish reason, both or neither.
  RequestUpdate take_update();

 private:
  bool has_mask() const { return !masks_ || masks_->is_ready(); }
  double draw_at(int position) const;
  void sample(Sampler& sampler, std::span<float> logits);
  void record(Sample sample);

  const Request& request_;
  int index_;
  int length_;
  TokenId last_token_;
  bool has_ended_ = false;
  LogitRules rules_;
  std::shared_ptr<SequenceMasks> masks_;  // Null without a constraint.
  std::shared_ptr<const std::vector<float>> held_;
  RequestUpdate update_;
};

}  // namespace tokenmill
