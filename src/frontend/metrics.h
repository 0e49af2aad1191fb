#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine_config.h"
#include "engine/statistics.h"
#include "frontend/generation_request.h"
#include "frontend/metrics_page.h"

namespace tokenmill {

// What a server with --enable-lora says of its adapters.
struct AdapterUse {
  int max_loras = 0;
  std::vector<std::string> running;
  std::vector<std::string> waiting;
};

// Prometheus metrics under vLLM's names. Any thread may call any method.
class Metrics {
 public:
  Metrics(const std::string& model_name, const EngineConfig& config);
  ~Metrics();

  void record_first_token(EngineClock::duration since_arrival);
  void record_token_gap(EngineClock::duration gap);
  void record_choice(FinishReason reason, const Usage& usage, int max_tokens,
                     EngineClock::time_point arrival, const RequestTimings& timings);
  void record_request(int choices, int64_t longest_choice);
  void record_full_queue();

  // Summed over the choices that have ended.
  struct Seconds {
    double queued = 0;
    double running = 0;
  };
  Seconds seconds_spent() const;

  // Each metric gets `labels` beside its own.
  void add_to(MetricsPage& page, const MetricLabels& labels, const EngineStatistics& statistics,
              const std::optional<AdapterUse>& adapters) const;

 private:
  struct Instruments;
  std::unique_ptr<Instruments> instruments_;
};

}  // namespace tokenmill
