#include "frontend/statistics_log.h"

#include <condition_variable>
#include <mutex>

#include "base/log.h"

namespace tokenmill {
namespace {

constexpr std::chrono::seconds kInterval{10};

double percent(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

std::optional<std::string> describe_interval(const EngineStatistics& before,
                                             const EngineStatistics& after,
                                             std::chrono::duration<double> elapsed) {
  if (after.step_tokens == before.step_tokens &&
      after.running_requests + after.waiting_requests == 0) {
    return std::nullopt;
  }
  const auto rate = [&](uint64_t EngineStatistics::* total) {
    return static_cast<double>(after.*total - before.*total) / elapsed.count();
  };
  return fmt::format(
      "Avg prompt throughput: {:.1f} tokens/s, Avg generation throughput: {:.1f} tokens/s, "
      "Running: {} reqs, Waiting: {} reqs, KV cache usage: {:.1f}%, Prefix cache hit rate: {:.1f}%",
      rate(&EngineStatistics::prompt_tokens), rate(&EngineStatistics::generation_tokens),
      after.running_requests, after.waiting_requests, 100 * after.kv_cache_usage,
      percent(after.prefix_cache_hits, after.prefix_cache_queries));
}

std::jthread start_statistics_log(const EngineLoop& engine) {
  return std::jthread([&engine](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    EngineStatistics before = engine.statistics();
    while (!alarm.wait_for(lock, stop, kInterval, [&stop] { return stop.stop_requested(); })) {
      const EngineStatistics after = engine.statistics();
      if (const auto line = describe_interval(before, after, kInterval)) log::info("{}", *line);
      before = after;
    }
  });
}

}  // namespace tokenmill
