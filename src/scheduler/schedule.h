#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/step_plan.h"

// What goes into the scheduler and what comes out.
namespace tokenmill {

using SequenceId = uint64_t;

// From `position` on, keys and values depend on more than tokens: on an image, say.
struct ContentMark {
  int position = 0;
  std::string digest;
};

struct NewSequence {
  SequenceId id = 0;
  std::vector<TokenId> prompt;
  int64_t priority = 0;
  std::string cache_salt;
  bool scores_prompt = false;  // Needs the logits of every prompt position, not only the last.
  int branches = 1;            // How many sequences it will be once its prompt is computed.
  AdapterId adapter = kNoAdapter;
  std::vector<ContentMark> marks;
};

struct ScheduledSequence {
  SequenceId id = 0;
  int logit_count = 0;    // Its last rows, this many, are among the plan's logit rows.
  int cached_tokens = 0;  // What the prefix cache supplied when it first ran.
  int draft_count = 0;    // Its last rows, this many, hold guesses.
};

struct Schedule {
  StepPlan plan;
  std::vector<ScheduledSequence> sequences;  // In step with plan.sequences.
};

struct SchedulerCounters {
  uint64_t preemptions = 0;
  uint64_t queried_tokens = 0;  // Looked up in the prefix cache, by sequences that first run.
  uint64_t cached_tokens = 0;
};

}  // namespace tokenmill
