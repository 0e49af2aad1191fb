#pragma once

#include <exception>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/jobs/choice.h"
#include "engine/jobs/sequences.h"
#include "engine/request.h"

namespace tokenmill {

using Updates = std::vector<RequestUpdate>;

// One request inside the engine. It starts as one sequence, the prompt, and may fork it into
// branches. Subclasses say what becomes of the model's rows; this class keeps what all report.
//
// A step calls prepare_row for the sequences that it runs. When its results are due, it calls
// note_scheduled, expect_row and read_row, then list_held and settle. The last two are repeated in
// later steps while a choice is held. In a pipeline, other steps come between.
class Job {
 public:
  Job(RequestId id, Request request, EngineClock::time_point queued, Sequences& sequences);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  RequestId id() const { return id_; }
  const Request& request() const { return request_; }
  bool has_ended() const { return open_choices_ == 0; }

  // The choice to draft for, if the branch takes drafts.
  virtual const Choice* drafted_choice(int /*branch*/) const { return nullptr; }

  // Returns true once: for the step that finishes the prompt.
  bool note_scheduled(int cached_tokens, int end_position, EngineClock::time_point now);
  // These two are for a branch that catches up in the step.
  virtual void prepare_row(int /*branch*/, std::span<const TokenId> /*draft*/,
                           MaskWorkers& /*workers*/) {}
  virtual void expect_row(int /*branch*/) {}

  // Rows are read on any thread, at once, except for those that must follow their
  // sequence's row before.
  virtual bool is_read_in_order(int position) const { return position > prompt_length(); }
  void read_row(int branch, const OutputRow& row, Sampler& sampler);

  // Adds the choices that hold a row of logits.
  virtual void list_held(std::vector<Choice*>& /*held*/) {}
  // Acts on what has been read.
  void settle(EngineClock::time_point now, Updates& updates);

  void abort(Updates& updates) { end_all({.finish_reason = FinishReason::abort}, updates); }
  virtual void abort_choice(int /*choice*/, Updates& /*updates*/) {}

 protected:
  int prompt_length() const { return static_cast<int>(request_.prompt.size()); }
  bool is_open(int choice) const { return !reports_[choice].has_ended; }
  Sequences& sequences() { return sequences_; }
  void note_tokens(int choice, EngineClock::time_point now);
  // Completes the update with what this class keeps.
  void report(int choice, RequestUpdate update, Updates& updates);

 private:
  struct Reports {
    RequestTimings timings;
    bool has_begun = false;
    bool has_ended = false;
  };

  // What this throws fails every choice.
  virtual void read_output(int branch, const OutputRow& row, Sampler& sampler) = 0;
  virtual void advance(EngineClock::time_point now, Updates& updates) = 0;
  virtual void remove_sequences() = 0;

  void end_all(const RequestUpdate& ending, Updates& updates);

  RequestId id_;
  Request request_;
  Sequences& sequences_;
  std::optional<EngineClock::time_point> first_scheduled_;
  int cached_tokens_ = 0;
  bool has_read_prompt_ = false;
  std::vector<PositionLogprobs> prompt_logprobs_;
  std::vector<Reports> reports_;  // By choice.
  int open_choices_;
  std::mutex failure_mutex_;
  RequestUpdate failure_;
};

}  // namespace tokenmill
