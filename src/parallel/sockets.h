#pragma once

#include <string>
#include <string_view>

#include "parallel/channel.h"
#include "parallel/descriptor.h"

// TCP, for the hosts to find each other. Everything here throws Error.
namespace tokenmill::parallel {

struct Endpoint {
  std::string host;
  int port = 0;

  std::string text() const;
};

// Reads tcp://HOST:PORT.
Endpoint parse_endpoint(std::string_view url);

// The numeric address of a network interface: IPv4 if it has one.
std::string address_of_interface(const std::string& name);

// Listens at that address only. If it is not this host's, as behind a service's address, this takes
// `fallback_host`, unless that is empty.
Descriptor listen_at(const Endpoint& endpoint, const std::string& fallback_host);
// Nothing if the caller has given up already.
Descriptor accept_from(const Descriptor& listener);
// Tries again until the deadline, as the other host may not have started, or have a name, yet.
Descriptor connect_to(const Endpoint& endpoint, Clock::time_point deadline);

Endpoint own_end(const Descriptor& socket);
Endpoint other_end(const Descriptor& socket);

}  // namespace tokenmill::parallel
