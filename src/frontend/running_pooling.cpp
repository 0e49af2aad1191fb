#include "frontend/running_pooling.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"

namespace tokenmill {

RunningPooling::RunningPooling(Context context, Admission::Ticket ticket, PoolingRequest request,
                               std::unique_ptr<PoolingSink> sink)
    : context_(context),
      ticket_(std::move(ticket)),
      request_(std::move(request)),
      sink_(std::move(sink)),
      updates_(request_.prompts.size()),
      awaited_(request_.prompts.size() + 1) {}

void RunningPooling::start(std::vector<Request> planned) {
  ids_.reserve(planned.size());
  try {
    for (Request& one : planned) {
      auto receive = [self = shared_from_this(), index = ids_.size()](RequestUpdate&& update) {
        if (!update.finish_reason) return;
        self->updates_[index] = std::move(update);
        self->count_down();
      };
      ids_.push_back(context_.engine.submit(std::move(one), std::move(receive)));
    }
  } catch (...) {
    abort();
    sink_.reset();
    ticket_.reset();
    throw;
  }
  count_down();
}

void RunningPooling::abort() {
  for (const RequestId id : ids_) context_.engine.abort(id);
}

void RunningPooling::count_down() {
  if (--awaited_ == 0) context_.workers.post([self = shared_from_this()] { self->answer(); });
}

void RunningPooling::answer() {
  const Admission::Ticket ticket = std::move(ticket_);
  const std::unique_ptr<PoolingSink> sink = std::move(sink_);
  const WorkerPool::Aside aside;  // a large batch takes a while to write
  try {
    sink->on_finish(request_, collect());
  } catch (const std::exception& error) {
    log::warning("Request {} failed: {}", request_.id, error.what());
    sink->on_error(error.what());
  }
}

PoolingResult RunningPooling::collect() {
  for (size_t i = 0; i < updates_.size(); ++i) {
    const RequestUpdate& update = updates_[i];
    if (update.finish_reason == FinishReason::error) continue;
    const Usage usage{.prompt_tokens = std::ssize(request_.prompts[i].tokens)};
    context_.metrics.record_choice(*update.finish_reason, usage, 0, request_.arrival,
                                   update.timings);
  }
  std::vector<std::vector<float>> states;
  states.reserve(updates_.size());
  for (RequestUpdate& update : updates_) {
    if (update.finish_reason == FinishReason::error) throw Error("{}", update.error);
    if (update.finish_reason == FinishReason::abort) throw Error("The request was aborted.");
    if (!std::ranges::all_of(update.pooled, [](float value) { return std::isfinite(value); })) {
      throw Error("The model's output holds NaN or infinity.");
    }
    states.push_back(std::move(update.pooled));
  }
  return context_.pooler.finish(request_, std::move(states));
}

}  // namespace tokenmill
