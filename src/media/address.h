#pragma once

#include <sys/socket.h>

namespace tokenmill {

// Whether an IPv4 or IPv6 address belongs to the open internet. Loopback, private, link-local and
// reserved ranges do not, nor do IPv6 addresses that stand for such an IPv4 one.
bool is_public_address(const sockaddr& address);

}  // namespace tokenmill
