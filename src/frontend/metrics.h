#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine_config.h"
#include "engine/statistics.h"
#include "frontend/generation_request.h"

namespace tokenmill {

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

  // The text that /metrics serves.
  std::string render(const EngineStatistics& statistics) const;

 private:
  struct Instruments;
  std::unique_ptr<Instruments> instruments_;
};

// The gauge by which routers learn which adapters are in use. Its value is the time.
std::string render_adapter_metrics(int max_loras, const std::vector<std::string>& running,
                                   const std::vector<std::string>& waiting);

}  // namespace tokenmill
