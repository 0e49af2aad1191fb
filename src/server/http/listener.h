#pragma once

#include <string>
#include <vector>

namespace tokenmill::http {

struct Endpoint {
  std::string host;         // a name or an address; empty for all interfaces
  int port = 0;             // 0 takes a free one
  std::string unix_socket;  // a path; overrides host and port
};

// Holds an endpoint from the start, so that a taken port is found before the model loads.
// Connections are refused until listen(): scripts that wait for the port wait for the model.
class Listener {
 public:
  // Throws Error.
  explicit Listener(Endpoint endpoint);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int port() const { return endpoint_.port; }

  // "http://HOST:PORT" or "unix:PATH".
  std::string url() const;

  // The listening sockets, which the caller now owns. Throws Error.
  std::vector<int> listen();

 private:
  void bind_network();
  void bind_unix_socket();
  [[noreturn]] void fail(int error_number);

  Endpoint endpoint_;
  std::vector<int> sockets_;
};

}  // namespace tokenmill::http
