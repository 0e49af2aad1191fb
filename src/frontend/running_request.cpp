#include "frontend/running_request.h"

#include <algorithm>

#include "base/log.h"

namespace tokenmill {
namespace {

// Waking a worker takes a core from the model, so updates that nobody waits for go in batches.
constexpr size_t kQuietBatch = 64;

}  // namespace

RunningRequest::RunningRequest(Context context, Admission::Ticket ticket, GenerationRequest request,
                               std::unique_ptr<GenerationSink> sink)
    : context_(context),
      ticket_(std::move(ticket)),
      request_(std::move(request)),
      sink_(std::move(sink)) {}

void RunningRequest::start(std::vector<Request> choices) {
  choices_.reserve(choices.size());
  try {
    for (Request& choice : choices) {
      const int index = static_cast<int>(choices_.size());
      ChoiceDecoder decoder(context_.tokenizer, request_, index);
      const int max_tokens = choice.sampling.max_tokens.value_or(0);
      const RequestId id = context_.engine.submit(
          std::move(choice), [self = shared_from_this(), index](RequestUpdate&& update) {
            self->receive(index, std::move(update));
          });
      choices_.push_back({.decoder = std::move(decoder), .max_tokens = max_tokens, .id = id});
    }
    sink_->on_start(request_);
  } catch (...) {
    abort();
    sink_.reset();
    ticket_.reset();
    throw;
  }
  work();
}

void RunningRequest::abort() {
  for (const Choice& choice : choices_) context_.engine.abort(choice.id);
}

void RunningRequest::receive(int index, RequestUpdate update) {
  const bool is_awaited = request_.stream || !request_.text.stop.empty() || update.finish_reason;
  std::unique_lock lock(mutex_);
  inbox_.emplace_back(index, std::move(update));
  if (has_worker_ || (!is_awaited && inbox_.size() < kQuietBatch)) return;
  has_worker_ = true;
  lock.unlock();
  context_.workers.post([self = shared_from_this()] { self->work(); });
}

void RunningRequest::work() {
  std::unique_lock lock(mutex_);
  const Inbox updates = std::exchange(inbox_, {});
  lock.unlock();
  try {
    process(updates);
  } catch (const std::exception& error) {
    fail(error.what());
  }
  if (!sink_) return ticket_.reset();

  lock.lock();
  has_worker_ = !inbox_.empty();
  if (has_worker_) context_.workers.post([self = shared_from_this()] { self->work(); });
}

void RunningRequest::process(const Inbox& updates) {
  std::vector<ChoiceDelta> deltas;
  std::optional<std::string> failure;
  for (const auto& [index, update] : updates) {
    Choice& choice = choices_[index];
    if (choice.decoder.finished()) continue;  // the engine ran on past a stop string
    if (update.finish_reason == FinishReason::error) {
      failure = update.error;
      break;
    }
    record_latency(choice, update);
    choice.decoder.add(update);
    if (choice.decoder.finished()) finish_choice(index, update);
    if (is_due(choice.decoder.pending())) deltas.push_back(choice.decoder.take_pending());
  }
  if (!deltas.empty()) sink_->on_deltas(std::move(deltas));
  if (failure) return fail(*failure);
  if (finished_choices_ < choices_.size()) return;
  context_.metrics.record_request(request_.choices_per_prompt, longest_choice_);
  sink_->on_finish(usage_);
  sink_.reset();
}

void RunningRequest::record_latency(Choice& choice, const RequestUpdate& update) {
  const auto& now = update.timings.last_token;
  if (update.tokens.empty() || !now) return;
  if (choice.last_token) {
    context_.metrics.record_token_gap(*now - *choice.last_token);
  } else {
    context_.metrics.record_first_token(*now - request_.arrival);
  }
  choice.last_token = now;
}

void RunningRequest::finish_choice(int index, const RequestUpdate& update) {
  const Choice& choice = choices_[index];
  if (!update.finish_reason) context_.engine.abort(choice.id);
  const ChoiceDelta& last = choice.decoder.pending();
  context_.metrics.record_choice(*last.finish_reason, last.usage, choice.max_tokens,
                                 request_.arrival, update.timings);
  ++finished_choices_;
  longest_choice_ = std::max(longest_choice_, last.usage.completion_tokens);
  usage_.completion_tokens += last.usage.completion_tokens;
  if (index % request_.choices_per_prompt == 0) {  // a prompt counts once
    usage_.prompt_tokens += last.usage.prompt_tokens;
    usage_.cached_tokens += last.usage.cached_tokens;
  }
}

// A client that falls behind loses nothing: its tokens gather in one delta, which is never larger
// than the whole reply, and goes out once it has caught up or the choice has ended.
bool RunningRequest::is_due(const ChoiceDelta& delta) const {
  if (delta.finish_reason) return true;
  if (!request_.stream || sink_->unsent_bytes() > context_.stream_buffer_bytes) return false;
  return delta.is_first || std::ssize(delta.tokens) >= context_.stream_interval;
}

void RunningRequest::fail(const std::string& message) {
  log::error("Request {} failed: {}", request_.id, message);
  abort();
  if (const auto sink = std::exchange(sink_, nullptr)) sink->on_error(message);
}

}  // namespace tokenmill
