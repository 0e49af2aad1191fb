#include "cli/batch/runner.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>

#include "server/http/local_exchange.h"

namespace tokenmill::batch {
namespace {

// For the engine to let go of requests that have had their answers.
constexpr std::chrono::milliseconds kQueuePause{10};

// Carries responses from the threads that answer. It may outlive the run.
class Inbox {
 public:
  using Responses = std::vector<std::pair<size_t, http::Response>>;

  void put(size_t job, http::Response response) {
    const std::lock_guard lock(mutex_);
    responses_.emplace_back(job, std::move(response));
    filled_.notify_one();
  }

  // Empty only after a stop.
  Responses take(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, stop, [this] { return !responses_.empty(); });
    return std::exchange(responses_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any filled_;
  Responses responses_;
};

class Runner {
 public:
  Runner(const std::vector<Job>& jobs, const http::Router& router, const RunSettings& settings)
      : jobs_(jobs),
        router_(router),
        settings_(settings),
        window_(settings.most_running),
        waiting_(jobs.size()) {
    std::iota(waiting_.begin(), waiting_.end(), 0);
  }

  void run() {
    while (next_result_ < jobs_.size() && !settings_.stop.stop_requested()) {
      while (!waiting_.empty() && running_ < window_) start_next();
      collect();
    }
    if (next_result_ < jobs_.size()) give_up();
  }

 private:
  void start_next() {
    const size_t index = waiting_.front();
    waiting_.pop_front();
    ++running_;
    const Job& job = jobs_[index];
    if (job.refusal) return inbox_->put(index, *job.refusal);
    http::Request request{.method = "POST",
                          .path = job.path,
                          .headers = {{"Content-Type", "application/json"}},
                          .body = job.body};
    router_.dispatch(std::make_shared<http::LocalExchange>(
        std::move(request), [inbox = inbox_, index](http::Response response) {
          inbox->put(index, std::move(response));
        }));
  }

  void collect() {
    for (auto& [index, response] : inbox_->take(settings_.stop)) {
      --running_;
      if (response.status == 503) {
        // The queue was full. Fewer run from now on, and one more after each answer.
        waiting_.push_front(index);
        window_ = std::max<size_t>(1, running_);
        if (running_ == 0) std::this_thread::sleep_for(kQueuePause);
        continue;
      }
      window_ = std::min(window_ + 1, settings_.most_running);
      held_.emplace(index, std::move(response));
    }
    settings_.on_progress(next_result_ + held_.size());
    while (auto result = held_.extract(next_result_)) {
      settings_.on_result(jobs_[next_result_++], result.mapped());
    }
  }

  void give_up() {
    collect();
    const http::Response unanswered =
        http::error_response(503, "The batch was stopped before this request had finished.");
    for (; next_result_ < jobs_.size(); ++next_result_) {
      const Job& job = jobs_[next_result_];
      const auto result = held_.find(next_result_);
      settings_.on_result(
          job, result != held_.end() ? result->second : job.refusal.value_or(unanswered));
    }
  }

  const std::vector<Job>& jobs_;
  const http::Router& router_;
  const RunSettings& settings_;
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  size_t window_;
  std::deque<size_t> waiting_;
  size_t running_ = 0;
  std::map<size_t, http::Response> held_;  // Until the jobs before them have finished.
  size_t next_result_ = 0;
};

}  // namespace

void run_jobs(const std::vector<Job>& jobs, const http::Router& router,
              const RunSettings& settings) {
  Runner(jobs, router, settings).run();
}

}  // namespace tokenmill::batch
