#pragma once

#include <sched.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "engine/constraint.h"
#include "sampling/row_kernels.h"

namespace tokenmill {

// The masks of one constrained sequence, for its next token and for those after each guess of a
// draft. From ask() until it is ready, it belongs to the mask workers.
class SequenceMasks {
 public:
  SequenceMasks(std::shared_ptr<const Constraint> start, int vocab_size);

  // Common to the sequences of one request.
  const Constraint* start() const { return start_.get(); }

  void record_output(TokenId token) { output_.push_back(token); }
  void ask(std::span<const TokenId> draft);
  void compute();
  bool is_ready() const { return is_ready_.load(std::memory_order_acquire); }

  // The mask that follows the recorded output, which since ask() has kept to the draft. Throws
  // what the constraint threw on its way there.
  TokenMask next() const;

 private:
  TokenMask mask_at(size_t index) const { return {&masks_[index * words_], words_}; }
  void catch_up();
  void add_mask();

  std::shared_ptr<const Constraint> start_;
  std::unique_ptr<Constraint> state_;
  size_t words_;
  std::vector<TokenId> output_;
  size_t consumed_ = 0;  // How much of the output the first mask follows.
  std::vector<TokenId> draft_;
  std::vector<uint32_t> masks_;
  size_t mask_count_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> is_ready_ = true;
};

// Computes masks while the model runs. One thread does them all, as each that wakes takes a core
// from the model, and more join in only when masks are left waiting behind slow ones.
class MaskWorkers {
 public:
  MaskWorkers();
  ~MaskWorkers();

  // Masks that nobody holds any more are skipped.
  void post(const std::shared_ptr<SequenceMasks>& masks);
  // Sets one more thread to work, if any posted masks could be started.
  void dispatch();
  // Returns early if any masks have become ready since the last call.
  void wait(std::chrono::milliseconds timeout);

 private:
  struct Order {
    const Constraint* request = nullptr;
    std::weak_ptr<SequenceMasks> masks;
  };

  std::deque<Order>::iterator next_order();
  void serve();

  cpu_set_t cpus_{};  // Those of the process: the engine's thread is bound to one.
  std::mutex mutex_;
  std::condition_variable called_;
  std::condition_variable progressed_;
  std::deque<Order> queue_;
  std::multiset<const Constraint*> busy_;  // The request of each thread at work.
  int idle_threads_ = 0;
  bool has_progressed_ = false;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace tokenmill
