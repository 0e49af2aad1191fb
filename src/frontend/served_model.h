#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/engine_loop.h"
#include "engine/options/options.h"
#include "frontend/adapter_registry.h"
#include "frontend/admission.h"
#include "frontend/generation_defaults.h"
#include "frontend/generation_request.h"
#include "frontend/metrics.h"
#include "frontend/pooler.h"
#include "frontend/prompter.h"
#include "frontend/request_planner.h"
#include "frontend/worker_pool.h"

namespace tokenmill {

// Sees how the requests of every interface end, by standing between each and its sink.
class RequestWatcher {
 public:
  virtual ~RequestWatcher() = default;

  virtual std::unique_ptr<GenerationSink> watch(std::unique_ptr<GenerationSink> sink) = 0;
  virtual std::unique_ptr<PoolingSink> watch(std::unique_ptr<PoolingSink> sink) = 0;
};

// A model as every front end sees it: text in, text out, within shared bounds. Any thread may call
// any method.
class ServedModel {
 public:
  // Ends a request early. Harmless once it has ended.
  using Cancel = std::function<void()>;

  // `prompter` and `defaults` come ready-made so that their faults show before the weights load.
  // `engine` must outlive this.
  ServedModel(const Options& options, Prompter prompter, GenerationDefaults defaults,
              EngineLoop& engine);
  // Aborts the requests that are left.
  ~ServedModel();

  // These two may be called only before the first request. `watcher` must outlive this.
  void set_watcher(RequestWatcher& watcher) { watcher_ = &watcher; }
  // Takes the place of each route's own default.
  void set_default_max_tokens(std::optional<int> tokens) { default_max_tokens_ = tokens; }

  const std::vector<std::string>& names() const { return options_.served_model_names; }
  const std::string& source() const { return source_; }
  const FrontendOptions& options() const { return options_; }
  const EngineConfig& config() const { return engine_.config(); }
  const Prompter& prompter() const { return prompter_; }
  const SamplingParams& default_sampling() const { return defaults_.sampling; }

  // Whether a request may name this model: by one of its names, or by an adapter's.
  bool has_model(const std::string& name) const;
  // What replies to such a request call it. An empty `name` stands for the model itself.
  std::string reply_name(const std::string& name) const;
  AdapterRegistry& adapters() { return adapters_; }
  const AdapterRegistry& adapters() const { return adapters_; }

  // The requests under way.
  int64_t load() const { return admission_.extensions(); }
  void reset_prefix_cache() { engine_.reset_prefix_cache(); }

  // False once the engine has died or a drain has begun.
  bool is_available() const { return admission_.is_open() && engine_.healthy(); }
  std::string render_metrics() const;
  void add_metrics(MetricsPage& page, const MetricLabels& labels) const;
  const Metrics& metrics() const { return metrics_; }
  EngineStatistics engine_statistics() const { return engine_.statistics(); }

  // Runs `task` on a worker thread: the place to parse, render and tokenize a request of `bytes`.
  // Throws QueueFull or EngineUnavailable.
  void prepare(size_t bytes, std::function<void()> task);

  // These throw InvalidRequest, naming `field`, for a text that is far too long for the context.
  void check_text_size(size_t bytes, const std::string& field) const;
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens,
                              const std::string& field) const;

  // Throws InvalidRequest for more sequences than even an empty queue holds.
  void check_sequence_count(int64_t sequences, const std::string& field) const;

  // Throws InvalidRequest for a pooling model.
  void require_generator() const;

  // Throws InvalidRequest, QueueFull or EngineUnavailable, and then never calls `sink`.
  Cancel generate(GenerationRequest request, std::unique_ptr<GenerationSink> sink);

  // Throws InvalidRequest for a model that generates text.
  const Pooler& pooler() const;

  // Like generate, for a pooling model.
  Cancel pool(PoolingRequest request, std::unique_ptr<PoolingSink> sink);

  // Refuses new requests and waits for the others. Any left after `timeout` are aborted.
  void drain(std::chrono::milliseconds timeout);

 private:
  AdapterId adapter_for(const std::string& name) const;

  FrontendOptions options_;
  std::string source_;
  size_t stream_buffer_bytes_;
  int64_t max_sequences_;
  std::optional<int> max_loras_;  // unset without --enable-lora
  RequestWatcher* watcher_ = nullptr;
  std::optional<int> default_max_tokens_;
  Prompter prompter_;
  GenerationDefaults defaults_;
  EngineLoop& engine_;
  RequestPlanner planner_;
  std::optional<Pooler> pooler_;
  AdapterRegistry adapters_;
  Metrics metrics_;
  Admission admission_;
  // Two pools, so that a long prompt being tokenized never holds up a running stream.
  WorkerPool output_workers_;
  WorkerPool input_workers_;
  std::jthread statistics_log_;
};

}  // namespace tokenmill
