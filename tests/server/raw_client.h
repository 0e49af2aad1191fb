#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <string>
#include <string_view>

namespace tokenmill {

// A plain connection to a port on 127.0.0.1, for what HTTP clients will not do.
class RawClient {
 public:
  RawClient(int port, std::string_view bytes) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval patience{.tv_sec = 60};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    connected_ = connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    write(bytes);
  }
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;
  ~RawClient() { close(socket_); }

  bool connected() const { return connected_; }
  void write(std::string_view bytes) const {
    send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  // All that has come so far, once it holds `marker`. With none, once the server has closed.
  const std::string& read(std::string_view marker = {}) {
    std::array<char, 4096> buffer{};
    while (marker.empty() || received_.find(marker) == std::string::npos) {
      const ssize_t size = recv(socket_, buffer.data(), buffer.size(), 0);
      if (size < 0) received_ = "the read failed or timed out";
      if (size <= 0) break;
      received_.append(buffer.data(), size);
    }
    return received_;
  }

 private:
  int socket_;
  bool connected_;
  std::string received_;
};

}  // namespace tokenmill
