#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontend/generation_request.h"

// What a front end asks of a pooling model, and what it gets back.
namespace tokenmill {

enum class PoolingTask {
  embed,     // a vector for each prompt
  classify,  // the probabilities of the labels
  score,     // one value for each pair of texts
  any,       // whichever of the first two the model does, for each token if it pools none
};

struct PoolingRequest {
  std::string id;  // for the log
  EngineClock::time_point arrival = EngineClock::now();
  std::string model;  // the name that the reply carries, which may be an adapter's
  PoolingTask task = PoolingTask::any;
  std::vector<Prompt> prompts;
  // For scores from an embedding model: the places in `prompts` of the texts to compare.
  std::vector<std::pair<size_t, size_t>> pairs;

  // What is unset follows --pooler-config, and then the model.
  std::optional<bool> normalize;
  std::optional<bool> activation;
  std::optional<int> dimensions;

  int64_t priority = 0;
  std::string cache_salt;
  std::string field = "input";  // what the client called the prompts
};

struct PoolingResult {
  // For each prompt or pair: one vector, or one for each token, end to end.
  std::vector<std::vector<float>> outputs;
  size_t width = 0;  // of a vector
  int64_t prompt_tokens = 0;
};

// Receives one call, from a worker thread. It must not wait.
class PoolingSink {
 public:
  virtual ~PoolingSink() = default;

  virtual void on_finish(const PoolingRequest& request, const PoolingResult& result) = 0;
  virtual void on_error(const std::string& message) = 0;
};

}  // namespace tokenmill
