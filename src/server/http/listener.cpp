#include "server/http/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace tokenmill::http {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

void switch_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

AddressList resolve(const std::string& host) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int status = getaddrinfo(host.empty() ? nullptr : host.c_str(), "0", &hints, &first)) {
    throw Error("cannot resolve --host '{}': {}", host, gai_strerror(status));
  }
  return {first, freeaddrinfo};
}

in_port_t& port_field(sockaddr* address) {
  return address->sa_family == AF_INET6 ? reinterpret_cast<sockaddr_in6*>(address)->sin6_port
                                        : reinterpret_cast<sockaddr_in*>(address)->sin_port;
}

// Sockets with SO_REUSEADDR may share a port until one listens, so the first try is without it.
// The second gets past the lingering connections of a server that has just stopped.
bool bind_port(int socket, const addrinfo& address) {
  if (bind(socket, address.ai_addr, address.ai_addrlen) == 0) return true;
  switch_on(socket, SOL_SOCKET, SO_REUSEADDR);
  return bind(socket, address.ai_addr, address.ai_addrlen) == 0;
}

}  // namespace

Listener::Listener(Endpoint endpoint) : endpoint_(std::move(endpoint)) {
  if (endpoint_.host.starts_with('[') && endpoint_.host.ends_with(']')) {
    endpoint_.host = endpoint_.host.substr(1, endpoint_.host.size() - 2);
  }
  if (endpoint_.unix_socket.empty()) {
    bind_network();
  } else {
    bind_unix_socket();
  }
}

Listener::~Listener() {
  if (socket_file_) socket_file_->remove();
  for (const int socket : sockets_) close(socket);
}

std::string Listener::url() const {
  if (!endpoint_.unix_socket.empty()) return "unix:" + endpoint_.unix_socket;
  const std::string host = endpoint_.host.empty() ? "0.0.0.0" : endpoint_.host;
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}://{}:{}", endpoint_.is_tls ? "https" : "http",
                     is_ipv6 ? "[" + host + "]" : host, endpoint_.port);
}

std::vector<int> Listener::listen() {
  for (const int socket : sockets_) {
    switch_on(socket, SOL_SOCKET, SO_REUSEADDR);  // connections inherit it, for the next start
    if (::listen(socket, SOMAXCONN) != 0) fail(errno);
  }
  return std::exchange(sockets_, {});
}

void Listener::bind_network() {
  if (endpoint_.port < 0 || endpoint_.port > 65535) {
    throw Error("{} must be from 0 to 65535, got {}", endpoint_.port_flag, endpoint_.port);
  }
  const AddressList addresses = resolve(endpoint_.host);
  std::set<std::string> seen;
  int last_error = EADDRNOTAVAIL;
  for (addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    const auto* bytes = reinterpret_cast<const char*>(address->ai_addr);
    if (!seen.emplace(bytes, address->ai_addrlen).second) continue;
    const int socket = ::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    // "::" alone takes IPv4 too; with no host, IPv4 has a socket of its own.
    if (address->ai_family == AF_INET6 && endpoint_.host.empty()) {
      switch_on(socket, IPPROTO_IPV6, IPV6_V6ONLY);
    }
    port_field(address->ai_addr) = htons(endpoint_.port);
    if (socket >= 0 && bind_port(socket, *address)) {
      sockets_.push_back(socket);
      getsockname(socket, address->ai_addr, &address->ai_addrlen);
      endpoint_.port = ntohs(port_field(address->ai_addr));
      continue;
    }
    last_error = errno;
    if (socket >= 0) close(socket);
    // A machine without IPv6 still serves the name's other addresses.
    if (last_error != EAFNOSUPPORT && last_error != EADDRNOTAVAIL) fail(last_error);
  }
  if (sockets_.empty()) fail(last_error);
}

void Listener::bind_unix_socket() {
  const int socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0) fail(errno);
  try {
    socket_file_.emplace(socket, endpoint_.unix_socket, endpoint_.unix_socket_mode);
  } catch (const Error&) {
    close(socket);
    throw;
  }
  sockets_.push_back(socket);
}

void Listener::fail(int error_number) {
  for (const int socket : std::exchange(sockets_, {})) close(socket);
  const bool port_is_taken = error_number == EADDRINUSE && endpoint_.unix_socket.empty();
  throw Error("cannot listen on {}: {}{}", url(), std::generic_category().message(error_number),
              port_is_taken ? fmt::format("; choose another {}", endpoint_.port_flag) : "");
}

}  // namespace tokenmill::http
