#pragma once

#include <cstdint>

#include "scheduler/scheduler_config.h"

// How many pages sequences need. Only a config's page size, windows and step rows matter.
namespace tokenmill {

// The most that `count` sequences of `length` tokens hold at once, if they were forked from one of
// `shared_length`.
int64_t most_pages(const SchedulerConfig& config, int length, int count = 1, int shared_length = 0);

// The longest sequence, up to `limit`, that `pages` are enough for.
int longest_sequence(const SchedulerConfig& config, int64_t pages, int limit);

}  // namespace tokenmill
