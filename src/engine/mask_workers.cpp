#include "engine/mask_workers.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {
namespace {

// Others wait for their masks only if this many slow ones are being computed.
constexpr size_t kMaxThreads = 32;
constexpr size_t kMaxThreadsPerRequest = 2;

}  // namespace

SequenceMasks::SequenceMasks(std::shared_ptr<const Constraint> start, int vocab_size)
    : start_(std::move(start)), words_(divide_up(vocab_size, kMaskWordBits)) {}

void SequenceMasks::ask(std::span<const TokenId> draft) {
  draft_.assign(draft.begin(), draft.end());
  is_ready_.store(false, std::memory_order_relaxed);
}

// A guess that its mask rules out cannot be sampled, so nothing after it needs a mask.
void SequenceMasks::compute() {
  mask_count_ = 0;
  try {
    catch_up();
    add_mask();
    int guesses = 0;
    for (; guesses < std::ssize(draft_) && allows(mask_at(guesses), draft_[guesses]); ++guesses) {
      state_->consume(draft_[guesses]);
      add_mask();
    }
    if (guesses > 0) state_->roll_back(guesses);
    failure_ = nullptr;
  } catch (const std::exception&) {
    // If a wrong guess led here, the request must not suffer for it: start afresh next time.
    state_.reset();
    failure_ = std::current_exception();
  }
  is_ready_.store(true, std::memory_order_release);
}

void SequenceMasks::catch_up() {
  if (!state_) {
    state_ = start_->clone();
    consumed_ = 0;
  }
  for (; consumed_ < output_.size(); ++consumed_) state_->consume(output_[consumed_]);
}

void SequenceMasks::add_mask() {
  masks_.resize((mask_count_ + 1) * words_);
  state_->fill_mask(std::span(masks_).last(words_));
  ++mask_count_;
}

TokenMask SequenceMasks::next() const {
  const size_t index = output_.size() - consumed_;
  if (index >= mask_count_ && failure_) std::rethrow_exception(failure_);
  check(index < mask_count_, "an accepted guess has a mask after it");
  return mask_at(index);
}

MaskWorkers::MaskWorkers() { sched_getaffinity(getpid(), sizeof(cpus_), &cpus_); }

MaskWorkers::~MaskWorkers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  called_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void MaskWorkers::post(const std::shared_ptr<SequenceMasks>& masks) {
  const std::lock_guard lock(mutex_);
  queue_.push_back({masks->start(), masks});
}

std::deque<MaskWorkers::Order>::iterator MaskWorkers::next_order() {
  return std::ranges::find_if(queue_, [this](const Order& order) {
    return busy_.count(order.request) < kMaxThreadsPerRequest;
  });
}

void MaskWorkers::dispatch() {
  std::unique_lock lock(mutex_);
  if (next_order() == queue_.end()) return;
  const bool needs_thread = idle_threads_ == 0 && threads_.size() < kMaxThreads;
  if (needs_thread) ++idle_threads_;
  lock.unlock();
  if (!needs_thread) return called_.notify_one();
  threads_.emplace_back([this] { serve(); });
  pthread_setaffinity_np(threads_.back().native_handle(), sizeof(cpus_), &cpus_);
}

void MaskWorkers::wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  progressed_.wait_for(lock, timeout, [this] { return has_progressed_; });
  has_progressed_ = false;
}

void MaskWorkers::serve() {
  pthread_setname_np(pthread_self(), "masks");
  std::unique_lock lock(mutex_);
  while (true) {
    called_.wait(lock, [this] { return stopping_ || next_order() != queue_.end(); });
    if (stopping_) return;
    const auto place = next_order();
    const Order order = std::move(*place);
    queue_.erase(place);
    const auto turn = busy_.insert(order.request);
    --idle_threads_;
    lock.unlock();
    if (const auto masks = order.masks.lock()) masks->compute();
    lock.lock();
    busy_.erase(turn);
    ++idle_threads_;
    has_progressed_ = true;
    progressed_.notify_one();
  }
}

}  // namespace tokenmill
