#include "server/http/local_exchange.h"

namespace tokenmill::http {

LocalExchange::~LocalExchange() {  // NOLINT(bugprone-exception-escape): only if out of memory
  if (receiver_) receiver_(error_response(500, "The server dropped the request."));
}

void LocalExchange::disconnect() {
  std::unique_lock lock(mutex_);
  connected_ = false;
  const auto notice = std::exchange(disconnect_notice_, nullptr);
  lock.unlock();
  if (notice) notice();
}

void LocalExchange::respond(Response response) {
  std::unique_lock lock(mutex_);
  const Receiver receiver = std::exchange(receiver_, nullptr);
  lock.unlock();
  if (receiver) receiver(std::move(response));
}

void LocalExchange::open_events() { check(false, "a local exchange is not asked for a stream"); }

bool LocalExchange::connected() const {
  const std::lock_guard lock(mutex_);
  return connected_;
}

void LocalExchange::on_disconnect(std::function<void()> notice) {
  std::unique_lock lock(mutex_);
  if (connected_) {
    disconnect_notice_ = std::move(notice);
    return;
  }
  lock.unlock();
  notice();
}

}  // namespace tokenmill::http
