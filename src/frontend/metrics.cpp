#include "frontend/metrics.h"

#include <fmt/format.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <map>

namespace tokenmill {
namespace {

using prometheus::Counter;
using prometheus::Histogram;
using prometheus::Labels;
using FamilyList = std::vector<prometheus::MetricFamily>;
using Buckets = Histogram::BucketBoundaries;

Buckets first_token_buckets() {
  return {.001, .005, .01, .02, .04, .06, .08, .1, .25, .5,  .75,
          1,    2.5,  5,   7.5, 10,  20,  40,  80, 160, 640, 2560};
}

Buckets token_gap_buckets() {
  return {.01, .025, .05, .075, .1, .15, .2, .3, .4, .5, .75, 1, 2.5, 5, 7.5, 10, 20, 40, 80};
}

Buckets request_time_buckets() {
  return {.3, .5, .8, 1,  1.5, 2,   2.5, 5,   10,   15,  20,
          30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680};
}

// 1, 2, 5, 10, 20, 50 and so on.
Buckets count_buckets(int limit) {
  Buckets buckets;
  for (int64_t power = 1; power <= limit; power *= 10) {
    for (const int64_t bound : {power, 2 * power, 5 * power}) {
      if (bound <= limit) buckets.push_back(static_cast<double>(bound));
    }
  }
  return buckets;
}

double seconds(EngineClock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// A registry whose metrics all have vLLM's prefix and the model's labels.
class ModelRegistry {
 public:
  explicit ModelRegistry(Labels labels) : labels_(std::move(labels)) {}

  prometheus::Gauge& gauge(const std::string& name, const char* help, const Labels& extra = {}) {
    return family(prometheus::BuildGauge(), name, help).Add(extra);
  }

  Counter& counter(const std::string& name, const char* help, const Labels& extra = {}) {
    return family(prometheus::BuildCounter(), name + "_total", help).Add(extra);
  }

  Histogram& histogram(const std::string& name, const char* help, const Buckets& buckets) {
    return family(prometheus::BuildHistogram(), name, help).Add({}, buckets);
  }

  FamilyList collect() const { return registry_.Collect(); }

  const Labels& labels() const { return labels_; }

 private:
  template <class Metric>
  prometheus::Family<Metric>& family(prometheus::detail::Builder<Metric> builder,
                                     const std::string& name, const char* help) {
    return builder.Name("vllm:" + name).Help(help).Labels(labels_).Register(registry_);
  }

  Labels labels_;
  prometheus::Registry registry_;
};

void add_speculation(ModelRegistry& registry, const EngineStatistics& engine) {
  const auto count = [&](const std::string& name, const char* help, uint64_t total,
                         const Labels& extra = {}) {
    registry.counter("spec_decode_num_" + name, help, extra).Increment(static_cast<double>(total));
  };
  count("drafts", "Drafts that were checked.", engine.drafts);
  count("draft_tokens", "Tokens in those drafts.", engine.draft_tokens);
  uint64_t all_accepted = 0;
  for (int position = 0; const uint64_t accepted : engine.accepted_draft_tokens) {
    count("accepted_tokens_per_pos", "Accepted tokens, by their place in the draft.", accepted,
          {{"position", std::to_string(position++)}});
    all_accepted += accepted;
  }
  count("accepted_tokens", "Draft tokens that were accepted.", all_accepted);
}

// The engine keeps its own totals, so they are copied into a fresh registry for each scrape.
FamilyList collect_engine(const Labels& labels, const EngineStatistics& engine) {
  ModelRegistry registry(labels);
  const auto count = [&](const std::string& name, const char* help, uint64_t total) {
    registry.counter(name, help).Increment(static_cast<double>(total));
  };
  registry.gauge("num_requests_running", "Requests in the running batch.")
      .Set(engine.running_requests);
  registry.gauge("num_requests_waiting", "Requests in the queue.").Set(engine.waiting_requests);
  count("prompt_tokens", "Prompt tokens, cached ones included.", engine.prompt_tokens);
  count("generation_tokens", "Generated tokens.", engine.generation_tokens);
  count("num_preemptions", "Times that a request gave up its KV cache.", engine.preemptions);
  // Older dashboards know these with "gpu".
  for (const char* name : {"kv_cache_usage_perc", "gpu_cache_usage_perc"}) {
    registry.gauge(name, "Share of the KV cache in use, from 0 to 1.").Set(engine.kv_cache_usage);
  }
  for (const std::string name : {"prefix_cache", "gpu_prefix_cache"}) {
    count(name + "_queries", "Tokens looked up in the prefix cache.", engine.prefix_cache_queries);
    count(name + "_hits", "Tokens found in the prefix cache.", engine.prefix_cache_hits);
  }
  registry
      .histogram("iteration_tokens_total", "Tokens per engine step.",
                 {kStepTokenBounds.begin(), kStepTokenBounds.end()})
      .ObserveMultiple({engine.steps_by_tokens.begin(), engine.steps_by_tokens.end()},
                       static_cast<double>(engine.step_tokens));
  if (!engine.accepted_draft_tokens.empty()) add_speculation(registry, engine);
  return registry.collect();
}

// The gauge by which routers learn which adapters are in use. Its value is the time.
FamilyList collect_adapters(const AdapterUse& use) {
  ModelRegistry registry({{"max_lora", std::to_string(use.max_loras)},
                          {"running_lora_adapters", fmt::to_string(fmt::join(use.running, ","))},
                          {"waiting_lora_adapters", fmt::to_string(fmt::join(use.waiting, ","))}});
  registry.gauge("lora_requests_info", "The adapters in use, in its labels.").SetToCurrentTime();
  return registry.collect();
}

}  // namespace

struct Metrics::Instruments {
  ModelRegistry registry;
  Buckets lengths;

  Histogram& first_token =
      registry.histogram("time_to_first_token_seconds", "Time from arrival to the first token.",
                         first_token_buckets());
  Histogram& token_gap = registry.histogram("inter_token_latency_seconds", "Time between tokens.",
                                            token_gap_buckets());
  Histogram& old_token_gap = registry.histogram("time_per_output_token_seconds",
                                                "Time between tokens.", token_gap_buckets());
  Histogram& mean_token_gap =
      registry.histogram("request_time_per_output_token_seconds",
                         "A request's mean time between tokens.", token_gap_buckets());

  Histogram& total_time = time("e2e_request_latency_seconds", "Time from arrival to the end.");
  Histogram& queue_time = time("request_queue_time_seconds", "Time in the queue.");
  Histogram& inference_time = time("request_inference_time_seconds", "Time running.");
  Histogram& prefill_time = time("request_prefill_time_seconds", "Time up to the first token.");
  Histogram& decode_time = time("request_decode_time_seconds", "Time after the first token.");

  Histogram& prompt_tokens = length("request_prompt_tokens", "Prompt tokens per request.");
  Histogram& generation_tokens = length("request_generation_tokens", "Tokens per choice.");
  Histogram& longest_choice =
      length("request_max_num_generation_tokens", "Tokens of a request's longest choice.");
  Histogram& max_tokens = length("request_params_max_tokens", "The max_tokens field.");
  Histogram& choices = registry.histogram("request_params_n", "The n field.", count_buckets(20));

  Counter& full_queue = registry.counter("admission_rejections", "Requests that were turned away.",
                                         {{"reason", "queue_full"}});
  std::map<FinishReason, Counter*> finished = {};

  Histogram& time(const char* name, const char* help) {
    return registry.histogram(name, help, request_time_buckets());
  }
  Histogram& length(const char* name, const char* help) {
    return registry.histogram(name, help, lengths);
  }
};

Metrics::Metrics(const std::string& model_name, const EngineConfig& config)
    : instruments_(new Instruments{ModelRegistry({{"model_name", model_name}, {"engine", "0"}}),
                                   count_buckets(config.max_model_len)}) {
  ModelRegistry& registry = instruments_->registry;
  for (const auto reason : {FinishReason::stop, FinishReason::length, FinishReason::abort}) {
    instruments_->finished[reason] = &registry.counter(
        "request_success", "Finished requests.", {{"finished_reason", finish_reason_name(reason)}});
  }
  const SchedulerConfig& cache = config.scheduler;
  registry
      .gauge("cache_config_info", "The KV cache's configuration, in its labels.",
             {{"block_size", std::to_string(cache.page_tokens)},
              {"num_gpu_blocks", std::to_string(cache.pages)},
              {"enable_prefix_caching", cache.prefix_caching ? "True" : "False"}})
      .Set(1);
}

Metrics::~Metrics() = default;

void Metrics::record_first_token(EngineClock::duration since_arrival) {
  instruments_->first_token.Observe(seconds(since_arrival));
}

void Metrics::record_token_gap(EngineClock::duration gap) {
  instruments_->token_gap.Observe(seconds(gap));
  instruments_->old_token_gap.Observe(seconds(gap));
}

void Metrics::record_choice(FinishReason reason, const Usage& usage, int max_tokens,
                            EngineClock::time_point arrival, const RequestTimings& timings) {
  Instruments& all = *instruments_;
  const auto generated = static_cast<double>(usage.completion_tokens);
  all.finished.at(reason)->Increment();
  all.prompt_tokens.Observe(static_cast<double>(usage.prompt_tokens));
  all.generation_tokens.Observe(generated);
  all.max_tokens.Observe(max_tokens);
  all.total_time.Observe(seconds(EngineClock::now() - arrival));
  if (!timings.first_scheduled) return;
  all.queue_time.Observe(seconds(*timings.first_scheduled - timings.queued));
  if (!timings.first_token || !timings.last_token) return;
  const double decode_time = seconds(*timings.last_token - *timings.first_token);
  all.inference_time.Observe(seconds(*timings.last_token - *timings.first_scheduled));
  all.prefill_time.Observe(seconds(*timings.first_token - *timings.first_scheduled));
  all.decode_time.Observe(decode_time);
  if (generated > 1) all.mean_token_gap.Observe(decode_time / (generated - 1));
}

void Metrics::record_request(int choices, int64_t longest_choice) {
  instruments_->choices.Observe(choices);
  instruments_->longest_choice.Observe(static_cast<double>(longest_choice));
}

void Metrics::record_full_queue() { instruments_->full_queue.Increment(); }

Metrics::Seconds Metrics::seconds_spent() const {
  return {instruments_->queue_time.Collect().histogram.sample_sum,
          instruments_->inference_time.Collect().histogram.sample_sum};
}

void Metrics::add_to(MetricsPage& page, const MetricLabels& labels,
                     const EngineStatistics& statistics,
                     const std::optional<AdapterUse>& adapters) const {
  const ModelRegistry& registry = instruments_->registry;
  page.add(collect_engine(registry.labels(), statistics), labels);
  page.add(registry.collect(), labels);
  if (adapters) page.add(collect_adapters(*adapters), labels);
}

}  // namespace tokenmill
