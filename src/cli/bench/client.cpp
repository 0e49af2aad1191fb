#include "cli/bench/client.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace tokenmill::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kLongestPollSeconds = 1;

class Sender {
 public:
  Sender(const Target& target, std::span<const Call> calls, size_t most_running)
      : target_(target), calls_(calls), most_running_(most_running), replies_(calls.size()) {
    if (!multi_) throw Error("libcurl failed to start");
  }

  Load run(Progress* progress) {
    while (true) {
      while (may_start() && calls_[started_].due <= now()) start_next();
      int unfinished = 0;
      require(curl_multi_perform(multi_.get(), &unfinished));
      collect_finished();
      const size_t finished = started_ - running_.size();
      if (progress != nullptr) progress->update(finished);
      if (finished == calls_.size()) return {std::move(replies_), now()};
      wait();
    }
  }

 private:
  struct Running {
    size_t index = 0;
    ReplyReader reader;
    std::optional<Transfer> transfer;
  };

  static void require(CURLMcode code) {
    if (code != CURLM_OK) throw Error("libcurl failed: {}", curl_multi_strerror(code));
  }

  double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  bool may_start() const { return started_ < calls_.size() && running_.size() < most_running_; }

  void start_next() {
    std::unique_ptr<Running> call(new Running{started_++, ReplyReader(now())});
    Transfer& transfer = call->transfer.emplace(
        target_, Transfer::kCallSeconds,
        [this, &reader = call->reader](std::string_view bytes) { reader.feed(bytes, now()); });
    transfer.post(calls_[call->index].body);
    require(curl_multi_add_handle(multi_.get(), transfer.handle()));
    running_.emplace(transfer.handle(), std::move(call));
  }

  void collect_finished() {
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      const CURLcode code = message->data.result;
      const auto call = std::move(running_.extract(message->easy_handle).mapped());
      replies_[call->index] = call->reader.finish(call->transfer->status(),
                                                  code == CURLE_OK ? "" : curl_easy_strerror(code));
      require(curl_multi_remove_handle(multi_.get(), call->transfer->handle()));
    }
  }

  void wait() {
    const double until_due = may_start() ? calls_[started_].due - now() : kLongestPollSeconds;
    const double milliseconds = std::ceil(1000 * std::clamp(until_due, 0.0, kLongestPollSeconds));
    require(curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(milliseconds), nullptr));
  }

  const Target& target_;
  const std::span<const Call> calls_;
  const size_t most_running_;
  std::vector<Reply> replies_;
  size_t started_ = 0;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::unordered_map<CURL*, std::unique_ptr<Running>> running_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace

Load send_calls(const Target& target, std::span<const Call> calls,
                std::optional<int> max_concurrency, Progress* progress) {
  return Sender(target, calls, max_concurrency.value_or(calls.size())).run(progress);
}

}  // namespace tokenmill::bench
