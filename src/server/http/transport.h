#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "server/http/cors.h"
#include "server/http/exchange.h"
#include "server/http/listener.h"
#include "server/http/tls_context.h"

namespace tokenmill::http {

struct TransportSettings {
  using Duration = std::chrono::milliseconds;

  size_t max_header_bytes = size_t{64} << 10;
  size_t max_body_bytes = size_t{32} << 20;
  size_t max_arriving_bytes = size_t{512} << 20;       // of all unfinished bodies together
  size_t small_body_bytes = size_t{64} << 10;          // never refused for the others' sake
  Duration keep_alive = std::chrono::seconds(5);       // idle between requests
  Duration header_timeout = std::chrono::seconds(30);  // with any TLS handshake before it
  Duration stall_timeout = std::chrono::seconds(60);   // a body or an answer that makes no progress
  size_t min_body_rate = 1024;  // bytes a second, after `stall_timeout`; 0 for any
  Duration event_silence = std::chrono::seconds(10);  // before a stream gets a comment
  bool access_log = true;
  std::function<bool(const std::string& path)> is_routine;  // its successes are debug lines
  std::shared_ptr<TlsContext> tls;                          // null for plain HTTP
  CorsPolicy cors;  // here, so that a web page can read the transport's own refusals too

  // May rewrite any error, also one of the transport's own, for the clients of a path.
  std::function<void(const std::string& path, Response& error)> reword_error;
};

// HTTP/1.0 and 1.1 on one I/O thread of its own, from construction until stop().
class Transport {
 public:
  Transport(Listener& listener, TransportSettings settings, Handler handler);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  ~Transport();

  // From now on each answer closes its connection, so that clients move on to other servers.
  void end_keep_alive();

  // Stops accepting, gives answers under way up to `grace` to reach their clients, and closes.
  void stop(std::chrono::milliseconds grace);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace tokenmill::http
