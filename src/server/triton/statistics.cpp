#include "server/triton/statistics.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/json.h"

namespace tokenmill::triton {
namespace {

using Ending = Statistics::Ending;

// By ending, as Triton spells them.
constexpr std::array kFailureReasons = {"", "REJECTED", "CANCELED", "BACKEND", "OTHER"};

// These count first, so that a client that has its answer finds it in the metrics.
class WatchedGeneration final : public GenerationSink {
 public:
  WatchedGeneration(Statistics& statistics, std::unique_ptr<GenerationSink> sink)
      : statistics_(statistics), sink_(std::move(sink)) {}

  void on_start(const GenerationRequest& request) override {
    arrival_ = request.arrival;
    sink_->on_start(request);
  }

  void on_deltas(std::vector<ChoiceDelta> deltas) override {
    was_aborted_ |=
        std::ranges::count(deltas, FinishReason::abort, &ChoiceDelta::finish_reason) > 0;
    sink_->on_deltas(std::move(deltas));
  }

  void on_finish(const Usage& usage) override {
    statistics_.record(was_aborted_ ? Ending::cancelled : Ending::success, arrival_);
    sink_->on_finish(usage);
  }

  void on_error(const std::string& message) override {
    statistics_.record(Ending::backend, arrival_);
    sink_->on_error(message);
  }

  void on_refusal(const InvalidRequest& error) override {
    statistics_.record(Ending::other, arrival_);
    sink_->on_refusal(error);
  }

  size_t unsent_bytes() const override { return sink_->unsent_bytes(); }

 private:
  Statistics& statistics_;
  std::unique_ptr<GenerationSink> sink_;
  EngineClock::time_point arrival_;
  bool was_aborted_ = false;
};

class WatchedPooling final : public PoolingSink {
 public:
  WatchedPooling(Statistics& statistics, std::unique_ptr<PoolingSink> sink)
      : statistics_(statistics), sink_(std::move(sink)) {}

  void on_finish(const PoolingRequest& request, const PoolingResult& result) override {
    statistics_.record(Ending::success, request.arrival);
    sink_->on_finish(request, result);
  }

  void on_error(const std::string& message) override {
    statistics_.record(Ending::backend, start_);
    sink_->on_error(message);
  }

 private:
  Statistics& statistics_;
  std::unique_ptr<PoolingSink> sink_;
  EngineClock::time_point start_ = EngineClock::now();
};

Json duration_json(uint64_t count, Seconds time) {
  return {{"count", count}, {"ns", static_cast<uint64_t>(time.count() * 1e9)}};
}

}  // namespace

std::unique_ptr<GenerationSink> Statistics::watch(std::unique_ptr<GenerationSink> sink) {
  return std::make_unique<WatchedGeneration>(*this, std::move(sink));
}

std::unique_ptr<PoolingSink> Statistics::watch(std::unique_ptr<PoolingSink> sink) {
  return std::make_unique<WatchedPooling>(*this, std::move(sink));
}

void Statistics::record(Ending ending, EngineClock::time_point arrival) {
  const std::lock_guard lock(mutex_);
  ++totals_.requests[static_cast<size_t>(ending)];
  auto& time = ending == Ending::success ? totals_.success_time : totals_.failure_time;
  time += EngineClock::now() - arrival;
  totals_.last_request = std::chrono::system_clock::now();
}

Statistics::Totals Statistics::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

Json Statistics::describe(const ModelName& name, const ServedModel& model) const {
  const Totals all = totals();
  const uint64_t successes = all.requests.front();
  const uint64_t failures = std::reduce(all.requests.begin() + 1, all.requests.end());
  const Metrics::Seconds spent = model.metrics().seconds_spent();
  const Json compute = {{"compute_input", duration_json(successes, {})},
                        {"compute_infer", duration_json(successes, Seconds(spent.running))},
                        {"compute_output", duration_json(successes, {})}};
  Json durations = {{"success", duration_json(successes, all.success_time)},
                    {"fail", duration_json(failures, all.failure_time)},
                    {"queue", duration_json(successes, Seconds(spent.queued))},
                    {"cache_hit", duration_json(0, {})},
                    {"cache_miss", duration_json(0, {})}};
  durations.update(compute);
  Json batches = Json::array();
  if (successes > 0) batches.emplace_back(Json{{"batch_size", 1}}).update(compute);
  return {{"name", name.name},
          {"version", name.version},
          {"last_inference", all.last_request.time_since_epoch() / std::chrono::milliseconds(1)},
          {"inference_count", successes},
          {"execution_count", successes},
          {"inference_stats", std::move(durations)},
          {"batch_stats", std::move(batches)}};
}

void Statistics::add_metrics(MetricsPage& page, const ModelName& name,
                             const ServedModel& model) const {
  const MetricLabels labels = {{"model", name.name}, {"version", name.version}};
  const Totals all = totals();
  const auto count = [&](const char* metric, const char* help, uint64_t total) {
    page.add_counter(metric, help, labels, static_cast<double>(total));
  };
  const auto time = [&](const char* metric, const char* help, Seconds total) {
    count(metric, help, static_cast<uint64_t>(total.count() * 1e6));
  };
  const uint64_t successes = all.requests.front();
  count("nv_inference_request_success", "Requests that succeeded.", successes);
  for (size_t ending = 1; ending < kFailureReasons.size(); ++ending) {
    MetricLabels with_reason = labels;
    with_reason["reason"] = kFailureReasons[ending];
    page.add_counter("nv_inference_request_failure", "Requests that failed.", with_reason,
                     static_cast<double>(all.requests[ending]));
  }
  count("nv_inference_count", "Inferences: one for each success.", successes);
  count("nv_inference_exec_count", "Executions: one for each success.", successes);
  const Metrics::Seconds spent = model.metrics().seconds_spent();
  time("nv_inference_request_duration_us", "Time from arrival to success.", all.success_time);
  time("nv_inference_queue_duration_us", "Time in the queue.", Seconds(spent.queued));
  time("nv_inference_compute_infer_duration_us", "Time running.", Seconds(spent.running));
  time("nv_inference_compute_input_duration_us", "Time copying inputs to a device.", {});
  time("nv_inference_compute_output_duration_us", "Time copying outputs from a device.", {});
  page.add_gauge("nv_inference_pending_request_count", "Requests in the queue.", labels,
                 model.engine_statistics().waiting_requests);
  model.add_metrics(page, labels);
}

}  // namespace tokenmill::triton
