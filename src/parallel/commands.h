#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "plan/step_plan.h"

// What rank 0 tells the others to do: the calls that its engine makes to a worker.
namespace tokenmill::parallel {

struct RunStep {
  StepPlan plan;  // Its image spans come without their images, which only rank 0 reads.
};

struct CollectStep {};

struct ReleasePages {
  std::vector<PageId> pages;
};

struct LoadAdapter {
  AdapterId id = 0;
  int32_t max_rank = 0;
  std::string folder;
};

struct UnloadAdapter {
  AdapterId id = 0;
};

using Command = std::variant<RunStep, CollectStep, ReleasePages, LoadAdapter, UnloadAdapter>;

// Each replaces `words`. The second saves copying the plan into a command.
void encode(const Command& command, std::vector<int32_t>& words);
void encode(const StepPlan& plan, std::vector<int32_t>& words);

// Throws Error unless `words` are one whole command, and any plan's parts fit together.
Command decode(std::span<const int32_t> words);

}  // namespace tokenmill::parallel
