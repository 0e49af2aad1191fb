#include "media/address.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace tokenmill {
namespace {

struct Range {
  std::array<uint8_t, 12> prefix;
  int bits;

  bool holds(const uint8_t* address) const {
    for (int bit = 0; bit < bits; ++bit) {
      if (((address[bit / 8] ^ prefix[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
    }
    return true;
  }
};

// From IANA's registries of special-purpose addresses.
constexpr std::array<Range, 15> kClosedV4 = {{
    {{0}, 8},                  // This host
    {{10}, 8},                 // Private
    {{100, 64}, 10},           // Carriers' and clouds' own networks
    {{127}, 8},                // Loopback
    {{168, 63, 129, 16}, 32},  // Azure's host agent, though IANA does not list it
    {{169, 254}, 16},          // Link-local
    {{172, 16}, 12},           // Private
    {{192, 0, 0}, 24},         // Protocol assignments
    {{192, 0, 2}, 24},         // Documentation
    {{192, 88, 99}, 24},       // 6to4 relays
    {{192, 168}, 16},          // Private
    {{198, 18}, 15},           // Benchmarking
    {{198, 51, 100}, 24},      // Documentation
    {{203, 0, 113}, 24},       // Documentation
    {{224}, 3},                // Multicast, reserved and broadcast
}};

constexpr Range kGlobalV6 = {{0x20}, 3};
constexpr std::array<Range, 4> kClosedV6 = {{
    {{0x20, 0x01}, 23},              // Protocol assignments, with Teredo tunnels
    {{0x20, 0x01, 0x0d, 0xb8}, 32},  // Documentation
    {{0x20, 0x02}, 16},              // 6to4 tunnels
    {{0x3f, 0xff}, 20},              // Documentation
}};

// Their last four bytes are an IPv4 address.
constexpr std::array<Range, 2> kV4InV6 = {{
    {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96},  // Mapped
    {{0, 0x64, 0xff, 0x9b}, 96},                       // NAT64
}};

bool is_in(std::span<const Range> ranges, const uint8_t* address) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.holds(address); });
}

}  // namespace

bool is_public_address(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    const in_addr& v4 = reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    return !is_in(kClosedV4, reinterpret_cast<const uint8_t*>(&v4));
  }
  if (address.sa_family != AF_INET6) return false;
  const uint8_t* v6 = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr.s6_addr;
  if (is_in(kV4InV6, v6)) return !is_in(kClosedV4, v6 + 12);
  return kGlobalV6.holds(v6) && !is_in(kClosedV6, v6);
}

}  // namespace tokenmill
