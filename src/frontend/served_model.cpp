#include "frontend/served_model.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "frontend/context_window.h"
#include "frontend/request_bounds.h"
#include "frontend/running_pooling.h"
#include "frontend/running_request.h"
#include "frontend/statistics_log.h"

namespace tokenmill {
namespace {

constexpr int kWorkersPerPool = 2;
constexpr int kMostWaitingInputs = 30;
constexpr size_t kMaxUnreadBytes = size_t{256} << 20;
constexpr std::chrono::seconds kAbortTime{2};

// Tokenizing takes some 200 times a text's size in memory, so the body limit alone is too loose.
constexpr size_t kLeastTextLimit = size_t{2} << 20;
constexpr size_t kTextBytesPerToken = 16;
constexpr size_t kLargeRequestBytes = size_t{256} << 10;

template <class Action>
auto counting_rejections(Metrics& metrics, const Action& action) {
  try {
    return action();
  } catch (const QueueFull&) {
    metrics.record_full_queue();
    throw;
  }
}

template <class Running>
ServedModel::Cancel start(const std::shared_ptr<Running>& running, const Admission::Ticket& ticket,
                          std::vector<Request> planned, Metrics& metrics) {
  counting_rejections(metrics, [&] { running->start(std::move(planned)); });
  // The ticket keeps the model from being unloaded meanwhile.
  return [weak = std::weak_ptr(running), weak_ticket = std::weak_ptr(ticket)] {
    const Admission::Ticket held = weak_ticket.lock();
    if (const auto alive = weak.lock(); alive && held) alive->abort();
  };
}

std::optional<int> most_adapters(const EngineOptions& options) {
  if (!options.enable_lora) return std::nullopt;
  return options.max_loras.value_or(options.max_num_seqs);
}

FrontendOptions with_a_name(FrontendOptions options, const std::string& source) {
  if (options.served_model_names.empty()) options.served_model_names = {source};
  return options;
}

void log_request(const GenerationRequest& request, const std::vector<Request>& planned,
                 int max_characters) {
  for (const Request& one : planned) {
    const SamplingParams& sampling = one.sampling;
    log::info(
        "Received request {}: prompt_tokens={}, n={}, max_tokens={}, temperature={}, top_p={}, "
        "top_k={}, stream={}",
        request.id, one.prompt.size(), request.choices_per_prompt, *sampling.max_tokens,
        sampling.temperature, sampling.top_p, sampling.top_k, request.stream);
  }
  for (const Prompt& prompt : request.prompts) {
    if (!prompt.text) continue;
    log::debug("Request {} has the prompt: {:.{}}", request.id, *prompt.text, max_characters);
  }
}

}  // namespace

ServedModel::ServedModel(const Options& options, Prompter prompter, GenerationDefaults defaults,
                         EngineLoop& engine)
    : options_(with_a_name(options.frontend, options.source.model)),
      source_(options.source.model),
      stream_buffer_bytes_(options.server.stream_buffer_bytes),
      max_sequences_(std::min(options.engine.max_num_queued_reqs,
                              options_.max_request_sequences.value_or(INT32_MAX))),
      max_loras_(most_adapters(options.engine)),
      prompter_(std::move(prompter)),
      defaults_(std::move(defaults)),
      engine_(engine),
      planner_(options_, prompter_.tokenizer(), defaults_, engine),
      adapters_(options, engine),
      metrics_(names().front(), engine.config()),
      admission_(kMaxUnreadBytes),
      output_workers_("output", kWorkersPerPool, kWorkersPerPool),
      input_workers_("input", kWorkersPerPool, kMostWaitingInputs) {
  if (config().pooling) pooler_.emplace(*config().pooling, options.engine.pooler);
  if (!options_.disable_log_stats) statistics_log_ = start_statistics_log(engine);
  malloc_trim(0);  // Reading a tokenizer leaves megabytes behind.
}

ServedModel::~ServedModel() {
  drain({});
  admission_.wait_until_idle();
}

bool ServedModel::has_model(const std::string& name) const {
  return std::ranges::count(names(), name) > 0 || adapters_.find(name);
}

std::string ServedModel::reply_name(const std::string& name) const {
  return name.empty() || std::ranges::count(names(), name) > 0 ? names().front() : name;
}

std::string ServedModel::render_metrics() const {
  MetricsPage page;
  add_metrics(page, {});
  return page.text();
}

void ServedModel::add_metrics(MetricsPage& page, const MetricLabels& labels) const {
  const EngineStatistics statistics = engine_.statistics();
  std::optional<AdapterUse> use;
  if (max_loras_) {
    use = {*max_loras_, adapters_.names_of(statistics.running_adapters),
           adapters_.names_of(statistics.waiting_adapters)};
  }
  metrics_.add_to(page, labels, statistics, use);
}

void ServedModel::prepare(size_t bytes, std::function<void()> task) {
  auto admitted = counting_rejections(metrics_, [&] { return admission_.admit(bytes); });
  input_workers_.post([ticket = std::move(admitted), bytes, task = std::move(task)] {
    task();
    if (bytes >= kLargeRequestBytes) malloc_trim(0);  // or the process stays that large
  });
}

void ServedModel::check_text_size(size_t bytes, const std::string& field) const {
  const size_t limit = options_.max_prompt_bytes.value_or(
      std::max(kLeastTextLimit, kTextBytesPerToken * config().max_model_len));
  if (bytes <= limit) return;
  throw InvalidRequest(
      field,
      "This model's maximum context length is {} tokens. However, your request has {} bytes of "
      "text, and at most {} are tokenized (--max-prompt-bytes). Please reduce the length of the "
      "{}.",
      config().max_model_len, bytes, limit, field);
}

std::vector<TokenId> ServedModel::encode(std::string_view text, bool add_special_tokens,
                                         const std::string& field) const {
  check_text_size(text.size(), field);
  return prompter_.tokenizer().encode(text, add_special_tokens);
}

void ServedModel::check_sequence_count(int64_t sequences, const std::string& field) const {
  if (sequences <= max_sequences_) return;
  const bool is_own_limit = options_.max_request_sequences == max_sequences_;
  throw InvalidRequest(field, "The request asks for {} sequences, and the limit is {} ({}).",
                       sequences, max_sequences_,
                       is_own_limit ? "--max-request-sequences" : "--max-num-queued-reqs");
}

void ServedModel::require_generator() const {
  if (!config().pooling) return;
  throw InvalidRequest("model", "The model `{}` does not generate text: it is a pooling model.",
                       names().front());
}

ServedModel::Cancel ServedModel::generate(GenerationRequest request,
                                          std::unique_ptr<GenerationSink> sink) {
  require_generator();
  const int width = request.width();
  const char* many = width > request.choices_per_prompt ? "best_of" : "n";
  check_sequence_count(std::ssize(request.prompts) * width,
                       width > 1 ? many : request.fields.prompt);
  request.model = reply_name(request.model);
  if (default_max_tokens_) request.default_max_tokens = default_max_tokens_;
  std::vector<Request> planned = planner_.plan(request, adapter_for(request.model));
  if (options_.enable_log_requests) {
    log_request(request, planned, options_.max_log_len.value_or(INT32_MAX));
  }

  const RunningRequest::Context context{.engine = engine_,
                                        .tokenizer = prompter_.tokenizer(),
                                        .metrics = metrics_,
                                        .workers = output_workers_,
                                        .stream_interval = options_.stream_interval,
                                        .stream_buffer_bytes = stream_buffer_bytes_};
  if (watcher_ != nullptr) sink = watcher_->watch(std::move(sink));
  const Admission::Ticket ticket = admission_.extend();
  const auto generation =
      std::make_shared<RunningRequest>(context, ticket, std::move(request), std::move(sink));
  return start(generation, ticket, std::move(planned), metrics_);
}

const Pooler& ServedModel::pooler() const {
  if (pooler_) return *pooler_;
  throw InvalidRequest("model",
                       "The model does not support this API: it generates text. To pool its states "
                       "instead, start the server with --runner pooling.");
}

ServedModel::Cancel ServedModel::pool(PoolingRequest request, std::unique_ptr<PoolingSink> sink) {
  pooler().check(request);
  check_salt(request.cache_salt);
  check_sequence_count(std::ssize(request.prompts), request.field);
  request.model = reply_name(request.model);
  const AdapterId adapter = adapter_for(request.model);
  std::vector<Request> planned;
  for (const Prompt& prompt : request.prompts) {
    check_input_length(prompt, request.field, config().max_model_len);
    planned.push_back({.prompt = prompt.tokens,
                       .priority = request.priority,
                       .cache_salt = request.cache_salt,
                       .adapter = adapter,
                       .images = prompt.images,
                       .token_types = prompt.token_types});
    validate_as(engine_, planned.back(), {.prompt = request.field});
  }
  if (options_.enable_log_requests) {
    log::info("Received request {}: inputs={}", request.id, planned.size());
  }
  const RunningPooling::Context context{engine_, pooler(), metrics_, output_workers_};
  if (watcher_ != nullptr) sink = watcher_->watch(std::move(sink));
  const Admission::Ticket ticket = admission_.extend();
  const auto pooling =
      std::make_shared<RunningPooling>(context, ticket, std::move(request), std::move(sink));
  return start(pooling, ticket, std::move(planned), metrics_);
}

void ServedModel::drain(std::chrono::milliseconds timeout) {
  admission_.close();
  if (admission_.wait_until_idle(timeout)) return;
  log::warning("Aborting the requests that are still running");
  engine_.drain({});
  admission_.wait_until_idle(kAbortTime);
}

AdapterId ServedModel::adapter_for(const std::string& name) const {
  if (reply_name(name) == names().front()) return kNoAdapter;
  if (const auto adapter = adapters_.find(name)) return adapter->id;
  throw InvalidRequest("model", "The adapter `{:.200}` is not loaded.", name);
}

}  // namespace tokenmill
