#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/engine_config.h"
#include "engine/options/options.h"
#include "frontend/pooling_request.h"

namespace tokenmill {

// What a pooling model can be asked, and the way from its states to the answer.
class Pooler {
 public:
  // Throws Error if `defaults` do not fit the model.
  Pooler(PoolingConfig config, const EngineOptions::Pooler& defaults);

  // Empty for an embedding model.
  const std::vector<std::string>& labels() const { return config_.labels; }
  bool classifies() const { return !labels().empty(); }
  bool keeps_tokens() const { return config_.rows == PooledRows::all; }

  // These throw InvalidRequest.
  void check_task(PoolingTask task) const;
  void check(const PoolingRequest& request) const;

  // `states` are the engine's, by prompt.
  PoolingResult finish(const PoolingRequest& request, std::vector<std::vector<float>> states) const;

 private:
  void check_dimensions(int dimensions) const;
  void finish_vector(const PoolingRequest& request, std::span<float> values) const;

  PoolingConfig config_;
  EngineOptions::Pooler defaults_;
};

}  // namespace tokenmill
