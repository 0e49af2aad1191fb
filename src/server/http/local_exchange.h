#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "server/http/exchange.h"

namespace tokenmill::http {

// An exchange whose client is this process. It takes whole answers only, so refuse a request for a
// stream beforehand.
class LocalExchange final : public Exchange {
 public:
  // Runs exactly once, on the thread that answers.
  using Receiver = std::function<void(Response)>;

  LocalExchange(Request request, Receiver receiver)
      : request_(std::move(request)), receiver_(std::move(receiver)) {}
  ~LocalExchange() override;

  // Acts as a client that goes away, but the receiver still gets whatever the route answers.
  void disconnect();

  Request& request() override { return request_; }
  void add_header(std::string, std::string) override {}
  void respond(Response response) override;
  void open_events() override;
  void send(std::string) override {}
  void close_events() override {}
  size_t unsent_bytes() const override { return 0; }
  bool connected() const override;
  void on_disconnect(std::function<void()> notice) override;

 private:
  Request request_;
  mutable std::mutex mutex_;
  Receiver receiver_;
  std::function<void()> disconnect_notice_;
  bool connected_ = true;
};

}  // namespace tokenmill::http
