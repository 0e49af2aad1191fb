#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "server/http/router.h"

namespace tokenmill {

// Takes the place of a connection, and keeps the whole answer. A stream's events make its body.
class RecordedExchange final : public http::Exchange {
 public:
  explicit RecordedExchange(http::Request request) : request_(std::move(request)) {}

  // Its future throws if the exchange is dropped unanswered.
  std::promise<http::Response> answer;

  http::Request& request() override { return request_; }
  void add_header(std::string, std::string) override {}
  void respond(http::Response response) override { answer.set_value(std::move(response)); }
  void open_events() override {}
  void send(std::string bytes) override {
    const std::lock_guard lock(mutex_);
    events_ += bytes;
  }
  void close_events() override {
    const std::lock_guard lock(mutex_);
    respond({.content_type = "text/event-stream", .body = events_});
  }
  size_t unsent_bytes() const override { return 0; }
  bool connected() const override { return true; }
  void on_disconnect(std::function<void()>) override {}

 private:
  http::Request request_;
  std::mutex mutex_;
  std::string events_;
};

// Throws unless the answer is JSON, or events of JSON, and the server takes no blame in it.
inline void check_answer_to(const http::Router& router, std::string path, std::string body) {
  constexpr int kAnyDepth = 1024;
  auto exchange = std::make_shared<RecordedExchange>(
      http::Request{.method = "POST",
                    .path = std::move(path),
                    .headers = {{"Content-Type", "application/json"}},
                    .body = std::move(body)});
  std::future<http::Response> answer = exchange->answer.get_future();
  router.dispatch(std::exchange(exchange, nullptr));
  const http::Response response = answer.get();
  if (response.status == 500 || response.body.find(R"("code":500)") != std::string::npos) {
    throw Error("the server failed: {}", response.body);
  }
  if (response.content_type != "text/event-stream") {
    parse_json(response.body, kAnyDepth);
    return;
  }
  for (const std::string_view line : split(response.body, '\n')) {
    if (line.empty() || line.starts_with("event: ") || line == "data: [DONE]") continue;
    check(line.starts_with("data: "), "no text breaks out of its event");
    parse_json(line.substr(line.find(' ')), kAnyDepth);
  }
}

}  // namespace tokenmill
