#include "parallel/sockets.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <thread>

#include "base/strings.h"

namespace tokenmill::parallel {
namespace {

constexpr std::chrono::milliseconds kRetryInterval{200};
constexpr std::chrono::seconds kLongestAttempt{5};

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

Addresses resolve(const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int failure =
      getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found);
  if (failure != 0) throw Error("cannot find {}: {}", endpoint.host, gai_strerror(failure));
  return {found, freeaddrinfo};
}

Endpoint endpoint_of(const sockaddr* address) {
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), parse_number<int>(port.data()).value_or(0)};
}

Endpoint end_of(const Descriptor& socket, int (*ask)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage address{};
  socklen_t size = sizeof(address);
  ask(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return endpoint_of(reinterpret_cast<const sockaddr*>(&address));
}

void turn_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof(on));
}

Descriptor open_socket(const addrinfo& address) {
  Descriptor opened(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  turn_on(opened, IPPROTO_TCP, TCP_NODELAY);
  return opened;
}

// Returns the error's number, or 0.
int try_to_connect(const Descriptor& socket, const addrinfo& address, Clock::time_point deadline) {
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) {
    return errno;
  }
  pollfd writable{socket.get(), POLLOUT, 0};
  if (poll(&writable, 1, time_until(deadline)) <= 0) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  // While nothing listens there, a socket can be given the very port that it calls.
  return error == 0 && own_end(socket).text() == other_end(socket).text() ? ECONNREFUSED : error;
}

Descriptor connect_once(const Endpoint& endpoint, Clock::time_point deadline) {
  const Addresses addresses = resolve(endpoint);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = open_socket(*address);
    error = try_to_connect(socket, *address, deadline);
    if (error == 0) return socket;
  }
  errno = error;
  throw Error("{}", errno_message());
}

}  // namespace

std::string Endpoint::text() const {
  if (host.find(':') == host.npos) return fmt::format("{}:{}", host, port);
  return fmt::format("[{}]:{}", host, port);
}

Endpoint parse_endpoint(std::string_view url) {
  constexpr std::string_view kScheme = "tcp://";
  std::string_view rest = trim(url);
  if (rest.starts_with(kScheme)) rest.remove_prefix(kScheme.size());
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t colon = rest.rfind(':');
  std::string_view host = rest.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const auto port =
      colon == rest.npos ? std::nullopt : parse_number<uint16_t>(rest.substr(colon + 1));
  if (host.empty() || host.find('/') != host.npos || !port) {
    throw Error("--distributed-init-method must be tcp://HOST:PORT, not '{}'", url);
  }
  return {std::string(host), *port};
}

std::string address_of_interface(const std::string& name) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw Error("cannot list the interfaces: {}", errno_message());
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      const sockaddr* address = entry->ifa_addr;
      if (address != nullptr && address->sa_family == family && entry->ifa_name == name) {
        return endpoint_of(address).host;
      }
    }
  }
  throw Error("GLOO_SOCKET_IFNAME: this host has no interface '{}' with an address", name);
}

Descriptor listen_at(const Endpoint& endpoint, const std::string& fallback_host) {
  const Addresses addresses = resolve(endpoint);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket = open_socket(*address);
    turn_on(socket, SOL_SOCKET, SO_REUSEADDR);
    if (bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0 &&
        listen(socket.get(), SOMAXCONN) == 0) {
      return socket;
    }
    error = errno;
    if (error == EADDRINUSE) break;
  }
  const bool is_foreign = error == EADDRNOTAVAIL;
  if (is_foreign && !fallback_host.empty()) return listen_at({fallback_host, endpoint.port}, "");
  errno = error;
  throw Error("cannot wait for the other hosts at {}: {}", endpoint.text(),
              is_foreign ? "host 0 must have that address, or VLLM_HOST_IP" : errno_message());
}

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

Descriptor connect_to(const Endpoint& endpoint, Clock::time_point deadline) {
  while (true) {
    try {
      return connect_once(endpoint, std::min(deadline, Clock::now() + kLongestAttempt));
    } catch (const Error& error) {
      if (Clock::now() + kRetryInterval < deadline) {
        std::this_thread::sleep_for(kRetryInterval);
        continue;
      }
      throw Error("cannot reach host 0 at {} within --distributed-join-timeout: {}",
                  endpoint.text(), error.what());
    }
  }
}

Endpoint own_end(const Descriptor& socket) { return end_of(socket, getsockname); }
Endpoint other_end(const Descriptor& socket) { return end_of(socket, getpeername); }

}  // namespace tokenmill::parallel
