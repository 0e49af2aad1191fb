#include "frontend/served_model.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "frontend/context_window.h"
#include "frontend/request_bounds.h"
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

FrontendOptions with_a_name(FrontendOptions options, const std::string& source) {
  if (options.served_model_names.empty()) options.served_model_names = {source};
  return options;
}

void remove_repeats(std::vector<TokenId>& tokens) {
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
}

// The engine blames its own fields, which the client may know by other names.
[[noreturn]] void rethrow_renamed(const InvalidRequest& error, const FieldNames& names) {
  std::string field = error.field();
  if (field == "prompt") field = names.prompt;
  if (field == "max_tokens") field = names.max_tokens;
  if (field == "logprobs") field = names.logprobs;
  throw InvalidRequest(field, "{}", error.what());
}

void log_request(const GenerationRequest& request, const std::vector<Request>& choices,
                 int max_characters) {
  for (size_t i = 0; i < choices.size(); i += request.choices_per_prompt) {
    const SamplingParams& sampling = choices[i].sampling;
    log::info(
        "Received request {}: prompt_tokens={}, n={}, max_tokens={}, temperature={}, top_p={}, "
        "top_k={}, stream={}",
        request.id, choices[i].prompt.size(), request.choices_per_prompt, *sampling.max_tokens,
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
      max_sequences_(options.engine.max_num_queued_reqs),
      prompter_(std::move(prompter)),
      defaults_(std::move(defaults)),
      engine_(engine),
      adapters_(options, engine),
      metrics_(names().front(), engine.config()),
      admission_(kMaxUnreadBytes),
      output_workers_("output", kWorkersPerPool),
      input_workers_("input", kWorkersPerPool, kMostWaitingInputs) {
  if (!options_.disable_log_stats) statistics_log_ = start_statistics_log(engine);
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

void ServedModel::prepare(size_t bytes, std::function<void()> task) {
  input_workers_.post([ticket = admission_.admit(bytes), bytes, task = std::move(task)] {
    task();
    if (bytes >= kLargeRequestBytes) malloc_trim(0);  // or the process stays that large
  });
}

std::vector<TokenId> ServedModel::encode(std::string_view text, bool add_special_tokens,
                                         const std::string& field) const {
  const size_t limit = std::max(kLeastTextLimit, kTextBytesPerToken * config().max_model_len);
  if (text.size() <= limit) return prompter_.tokenizer().encode(text, add_special_tokens);
  throw InvalidRequest(
      field,
      "This model's maximum context length is {} tokens. However, your request has {} bytes of "
      "text, and at most {} are tokenized. Please reduce the length of the {}.",
      config().max_model_len, text.size(), limit, field);
}

void ServedModel::check_sequence_count(int64_t sequences, const std::string& field) const {
  if (sequences <= max_sequences_) return;
  throw InvalidRequest(
      field, "The request asks for {} sequences, and the limit is {} (--max-num-queued-reqs).",
      sequences, max_sequences_);
}

ServedModel::Cancel ServedModel::generate(GenerationRequest request,
                                          std::unique_ptr<GenerationSink> sink) {
  check_shape(request);
  add_end_tokens(request.sampling);
  if (request.sampling.allowed_token_ids) remove_repeats(*request.sampling.allowed_token_ids);
  check_setting_sizes(request);
  std::vector<Request> choices = plan_choices(request);
  if (options_.enable_log_requests) {
    log_request(request, choices, options_.max_log_len.value_or(INT32_MAX));
  }

  const RunningRequest::Context context{.engine = engine_,
                                        .tokenizer = prompter_.tokenizer(),
                                        .metrics = metrics_,
                                        .workers = output_workers_,
                                        .stream_interval = options_.stream_interval,
                                        .stream_buffer_bytes = stream_buffer_bytes_};
  const auto generation = std::make_shared<RunningRequest>(context, admission_.extend(),
                                                           std::move(request), std::move(sink));
  generation->start(std::move(choices));
  return [weak = std::weak_ptr(generation)] {
    if (const auto running = weak.lock()) running->abort();
  };
}

void ServedModel::drain(std::chrono::milliseconds timeout) {
  admission_.close();
  if (admission_.wait_until_idle(timeout)) return;
  log::warning("Aborting the requests that are still running");
  engine_.drain({});
  admission_.wait_until_idle(kAbortTime);
}

void ServedModel::check_shape(const GenerationRequest& request) const {
  const FieldNames& fields = request.fields;
  const auto is_empty = [](const Prompt& prompt) { return prompt.tokens.empty(); };
  if (request.prompts.empty() || std::ranges::any_of(request.prompts, is_empty)) {
    throw InvalidRequest(fields.prompt, "'{}' must not be empty.", fields.prompt);
  }
  const int choices = request.choices_per_prompt;
  if (choices < 1) throw InvalidRequest("n", "'n' must be at least 1, got {}.", choices);
  if (choices > 1 && request.sampling.is_greedy()) {
    throw InvalidRequest("n", "'n' must be 1 when 'temperature' is 0, got {}.", choices);
  }
  check_sequence_count(std::ssize(request.prompts) * choices, choices > 1 ? "n" : fields.prompt);
  const int least = request.text.echo ? 0 : 1;
  if (request.sampling.max_tokens.value_or(least) < least) {
    throw InvalidRequest(fields.max_tokens, "'{}' must be at least {}, got {}.", fields.max_tokens,
                         least, *request.sampling.max_tokens);
  }
}

void ServedModel::add_end_tokens(SamplingParams& sampling) const {
  const auto in_vocabulary = [this](TokenId token) {
    return token >= 0 && token < config().vocab_size;
  };
  const std::optional<TokenId> eos = prompter_.tokenizer().eos_token();
  if (eos && in_vocabulary(*eos)) sampling.eos_token_id = eos;
  for (const TokenId token : defaults_.eos_token_ids) {
    if (!sampling.ignore_eos && token != eos && in_vocabulary(token)) {
      sampling.stop_token_ids.push_back(token);
    }
  }
  remove_repeats(sampling.stop_token_ids);
}

// Every prompt is checked before the first is submitted.
std::vector<Request> ServedModel::plan_choices(const GenerationRequest& request) const {
  std::vector<Request> choices;
  int64_t most_tokens = 0;
  for (const Prompt& prompt : request.prompts) {
    const int max_tokens = fit_max_tokens(request, prompt, config().max_model_len);
    Request choice{.prompt = prompt.tokens,
                   .sampling = request.sampling,
                   .priority = request.priority,
                   .cache_salt = request.cache_salt};
    choice.sampling.max_tokens =
        std::min(max_tokens, defaults_.max_new_tokens.value_or(max_tokens));
    try {
      engine_.validate(choice);
    } catch (const InvalidRequest& error) {
      rethrow_renamed(error, request.fields);
    }
    most_tokens += *choice.sampling.max_tokens;
    for (; choice.choice_index < request.choices_per_prompt; ++choice.choice_index) {
      choices.push_back(choice);
    }
  }
  check_logprob_count(request, most_tokens, config().vocab_size);
  return choices;
}

}  // namespace tokenmill
