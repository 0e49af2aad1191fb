#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/socket_file.h"

namespace tokenmill::http {

struct Endpoint {
  std::string host;         // a name or an address; empty for all interfaces
  int port = 0;             // 0 takes a free one
  std::string unix_socket;  // a path; overrides host and port
  std::optional<int> unix_socket_mode;
  bool is_tls = false;                    // for its URL
  std::string_view port_flag = "--port";  // for messages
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

  // "http://HOST:PORT", the same with https, or "unix:PATH".
  std::string url() const;

  // The destructor removes it.
  const std::optional<SocketFile>& socket_file() const { return socket_file_; }

  // The listening sockets, which the caller now owns. Throws Error.
  std::vector<int> listen();

 private:
  void bind_network();
  void bind_unix_socket();
  [[noreturn]] void fail(int error_number);

  Endpoint endpoint_;
  std::vector<int> sockets_;
  std::optional<SocketFile> socket_file_;
};

}  // namespace tokenmill::http
