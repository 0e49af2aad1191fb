#pragma once

#include <optional>
#include <string>

#include "frontend/generation_request.h"
#include "text/detokenizer.h"
#include "text/stop_matcher.h"
#include "text/tokenizer.h"

namespace tokenmill {

// Turns the engine's updates for one choice into text. It works token by token, so the result does
// not depend on how the tokens were grouped, and those that follow a stop string leave no trace.
class ChoiceDecoder {
 public:
  // `tokenizer` and `request` must outlive this.
  ChoiceDecoder(const Tokenizer& tokenizer, const GenerationRequest& request, int index);

  // Adds to the pending delta. Call it only until the choice has finished.
  void add(const RequestUpdate& update);

  bool finished() const { return finished_; }
  const ChoiceDelta& pending() const { return pending_; }
  ChoiceDelta take_pending();

  // The logprob of the tokens so far, if the engine reports likelihoods.
  double likelihood() const { return likelihood_; }

 private:
  void add_prompt(const RequestUpdate& update);
  void add_token(TokenId token, const PositionLogprobs* logprobs,
                 std::optional<FinishReason> ending);
  void show(std::string_view piece, bool may_stop);
  void finish(FinishReason reason);
  ScoredPosition describe(const PositionLogprobs& logprobs, std::string text, size_t offset) const;

  const Tokenizer& tokenizer_;
  const GenerationRequest& request_;
  const Prompt& prompt_;
  Detokenizer detokenizer_;
  StopMatcher stop_matcher_;
  ChoiceDelta pending_;
  size_t characters_ = 0;  // decoded so far, held back or not
  double likelihood_ = 0;
  bool started_ = false;
  bool finished_ = false;
};

}  // namespace tokenmill
