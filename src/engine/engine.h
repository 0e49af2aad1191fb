#pragma once

#include <optional>
#include <vector>

#include "engine/engine_config.h"
#include "engine/request.h"
#include "engine/statistics.h"

namespace tokenmill {

// Turns requests into tokens, one step at a time. The const members may be called from any thread
// at any time; the others belong to one thread.
class Engine {
 public:
  ~Engine();

  const EngineConfig& config() const;
  EngineStatistics statistics() const;

  // Throws InvalidRequest for a request that is malformed or could never fit.
  void validate(const Request& request) const;

  void add(RequestId id, Request request, EngineClock::time_point queued = EngineClock::now());
  // Returns the request's last update, or nothing if it had already ended.
  std::optional<RequestUpdate> abort(RequestId id);
  bool has_unfinished_requests();

  // Plans, runs, samples and records one step.
  std::vector<RequestUpdate> step();
};

}  // namespace tokenmill
