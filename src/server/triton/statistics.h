#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>

#include "base/json_fwd.h"
#include "frontend/served_model.h"
#include "server/triton/protocol.h"

namespace tokenmill::triton {

// What Triton counts of one model's requests, through whichever port they came. Any thread may call
// any method.
class Statistics final : public RequestWatcher {
 public:
  enum class Ending : uint8_t { success, rejected, cancelled, backend, other };

  std::unique_ptr<GenerationSink> watch(std::unique_ptr<GenerationSink> sink) override;
  std::unique_ptr<PoolingSink> watch(std::unique_ptr<PoolingSink> sink) override;

  // For a request that is not watched, because it failed before the model took it.
  void record(Ending ending, EngineClock::time_point arrival);

  // One entry of `model_stats`.
  Json describe(const ModelName& name, const ServedModel& model) const;
  // Both the nv_inference_ metrics and the model's own.
  void add_metrics(MetricsPage& page, const ModelName& name, const ServedModel& model) const;

 private:
  struct Totals {
    std::array<uint64_t, 5> requests{};  // by ending
    std::chrono::nanoseconds success_time{};
    std::chrono::nanoseconds failure_time{};
    std::chrono::system_clock::time_point last_request;
  };

  Totals totals() const;

  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace tokenmill::triton
