#include "cli/bench/client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/error.h"

namespace tokenmill::bench {
namespace {

using Clock = std::chrono::steady_clock;

// A request may wait long behind the others on an overloaded server.
constexpr long kCallTimeoutSeconds = 6 * 60 * 60;
constexpr long kFetchTimeoutSeconds = 60;
constexpr double kLongestPollSeconds = 1;

bool is_loopback(std::string_view url) {
  return std::ranges::any_of(std::array{"://127.", "://localhost:", "://[::1]"},
                             [&](const char* host) { return url.find(host) != url.npos; });
}

// One HTTP request.
class Transfer {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  Transfer(const Target& target, long timeout_seconds, Sink sink) : sink_(std::move(sink)) {
    if (!curl_) throw Error("libcurl failed to start");
    for (const std::string& header : target.headers) add_header(header.c_str());
    add_header("Expect:");  // Or a large body waits for the server's consent.
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_URL, target.url.c_str());
    set(CURLOPT_USERAGENT, "tokenmill");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT, timeout_seconds);
    // Each request has a connection to itself, like those of separate clients.
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_WRITEFUNCTION, &receive);
    set(CURLOPT_WRITEDATA, this);
    if (is_loopback(target.url)) set(CURLOPT_PROXY, "");
    if (const char* file = std::getenv("SSL_CERT_FILE")) set(CURLOPT_CAINFO, file);
    set(CURLOPT_SSL_VERIFYPEER, target.insecure ? 0L : 1L);
    set(CURLOPT_SSL_VERIFYHOST, target.insecure ? 0L : 2L);
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return curl_.get(); }

  // `body` must outlive this.
  void post(const std::string& body) { set(CURLOPT_POSTFIELDS, body.c_str()); }

  // 0 if no response came.
  long status() const {
    long code = 0;
    curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

 private:
  static size_t receive(char* bytes, size_t, size_t size, Transfer* self) {
    self->sink_({bytes, size});
    return size;
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }

  void add_header(const char* line) { headers_.reset(curl_slist_append(headers_.release(), line)); }

  Sink sink_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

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
        target_, kCallTimeoutSeconds,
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

std::string fetch(const Target& target) {
  std::string body;
  const Transfer transfer(target, kFetchTimeoutSeconds,
                          [&](std::string_view bytes) { body += bytes; });
  const CURLcode code = curl_easy_perform(transfer.handle());
  if (code != CURLE_OK) throw Error("{}: {}", target.url, curl_easy_strerror(code));
  if (transfer.status() != 200) {
    throw Error("{}: {}", target.url, describe_refusal(transfer.status(), body));
  }
  return body;
}

Load send_calls(const Target& target, std::span<const Call> calls,
                std::optional<int> max_concurrency, Progress* progress) {
  return Sender(target, calls, max_concurrency.value_or(calls.size())).run(progress);
}

}  // namespace tokenmill::bench
