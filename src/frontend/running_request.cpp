#include "frontend/running_request.h"

#include <algorithm>
#include <cmath>
#include <iterator>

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

void RunningRequest::start(std::vector<Request> planned) {
  groups_.reserve(planned.size());
  try {
    for (Request& one : planned) submit(std::move(one));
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
  for (const Group& group : groups_) context_.engine.abort(group.id);
}

void RunningRequest::submit(Request planned) {
  const int prompt = static_cast<int>(groups_.size());
  const int shown = request_.choices_per_prompt;
  Group group{.max_tokens = planned.sampling.max_tokens.value_or(0)};
  group.choices.reserve(planned.choices);
  for (int i = 0; i < planned.choices; ++i) {
    // Candidates get their true index once they are ranked.
    const int index = prompt * shown + (planned.choices > shown ? 0 : i);
    group.choices.push_back({ChoiceDecoder(context_.tokenizer, request_, index)});
  }
  group.id = context_.engine.submit(std::move(planned),
                                    [self = shared_from_this(), prompt](RequestUpdate&& update) {
                                      self->receive(prompt, std::move(update));
                                    });
  groups_.push_back(std::move(group));
}

void RunningRequest::receive(int prompt, RequestUpdate update) {
  const bool is_awaited = request_.stream || !request_.text.stop.empty() || update.finish_reason;
  std::unique_lock lock(mutex_);
  inbox_.emplace_back(prompt, std::move(update));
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
  const RequestUpdate* failure = nullptr;
  for (const auto& [prompt, update] : updates) {
    Group& group = groups_[prompt];
    // The engine may have run on past a stop string.
    if (group.choices[update.choice].decoder.finished()) continue;
    if (update.finish_reason == FinishReason::error) {
      failure = &update;
      break;
    }
    advance(group, update, deltas);
  }
  for (const ChoiceDelta& delta : deltas) count_usage(delta);
  if (!deltas.empty()) sink_->on_deltas(std::move(deltas));
  if (failure != nullptr && failure->invalid_field) {
    return refuse(InvalidRequest(*failure->invalid_field, "{}", failure->error));
  }
  if (failure != nullptr) return fail(failure->error);
  if (finished_groups_ < groups_.size()) return;
  context_.metrics.record_request(request_.choices_per_prompt, longest_choice_);
  sink_->on_finish(usage_);
  sink_.reset();
}

void RunningRequest::advance(Group& group, const RequestUpdate& update,
                             std::vector<ChoiceDelta>& deltas) {
  Choice& choice = group.choices[update.choice];
  record_latency(choice, update);
  choice.decoder.add(update);
  if (choice.decoder.finished()) finish_choice(group, update);
  if (std::ssize(group.choices) == request_.choices_per_prompt) {
    if (is_due(choice.decoder.pending())) deltas.push_back(choice.decoder.take_pending());
  } else if (group.finished_choices == group.choices.size()) {
    std::ranges::move(take_best(group), std::back_inserter(deltas));
  }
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

void RunningRequest::finish_choice(Group& group, const RequestUpdate& update) {
  if (!update.finish_reason) context_.engine.abort(group.id, update.choice);
  const ChoiceDelta& last = group.choices[update.choice].decoder.pending();
  context_.metrics.record_choice(*last.finish_reason, last.usage, group.max_tokens,
                                 request_.arrival, update.timings);
  if (++group.finished_choices == group.choices.size()) ++finished_groups_;
}

// The best have the highest logprob per token, as with OpenAI, unless length_penalty says
// otherwise.
std::vector<ChoiceDelta> RunningRequest::take_best(Group& group) const {
  std::vector<std::pair<double, size_t>> ranked;  // cost and place
  ranked.reserve(group.choices.size());
  for (const Choice& choice : group.choices) {
    const auto length = static_cast<double>(choice.decoder.pending().usage.completion_tokens);
    const double divisor = std::pow(std::max(length, 1.0), request_.length_penalty);
    ranked.emplace_back(-choice.decoder.likelihood() / divisor, ranked.size());
  }
  std::ranges::sort(ranked);
  std::vector<ChoiceDelta> best;
  for (int i = 0; i < request_.choices_per_prompt; ++i) {
    best.push_back(group.choices[ranked[i].second].decoder.take_pending());
    best.back().index += i;
  }
  return best;
}

void RunningRequest::count_usage(const ChoiceDelta& delta) {
  if (!delta.finish_reason) return;
  longest_choice_ = std::max(longest_choice_, delta.usage.completion_tokens);
  usage_.completion_tokens += delta.usage.completion_tokens;
  if (delta.index % request_.choices_per_prompt == 0) {  // a prompt counts once
    usage_.prompt_tokens += delta.usage.prompt_tokens;
    usage_.cached_tokens += delta.usage.cached_tokens;
  }
}

// A client that falls behind loses nothing: its tokens gather in one delta, which is never larger
// than the whole reply, and goes out once it has caught up or the choice has ended.
bool RunningRequest::is_due(const ChoiceDelta& delta) const {
  if (delta.finish_reason) return true;
  if (!request_.stream || sink_->unsent_bytes() > context_.stream_buffer_bytes) return false;
  return delta.is_first || std::ssize(delta.tokens) >= context_.stream_interval;
}

void RunningRequest::refuse(const InvalidRequest& error) {
  abort();
  std::exchange(sink_, nullptr)->on_refusal(error);
}

void RunningRequest::fail(const std::string& message) {
  log::error("Request {} failed: {}", request_.id, message);
  abort();
  if (const auto sink = std::exchange(sink_, nullptr)) sink->on_error(message);
}

}  // namespace tokenmill
