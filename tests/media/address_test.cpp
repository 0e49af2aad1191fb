#include "media/address.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <string>

namespace tokenmill {
namespace {

// Only parses: nothing here opens a socket.
bool is_public(const std::string& text) {
  sockaddr_in v4{.sin_family = AF_INET};
  if (inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1) {
    return is_public_address(reinterpret_cast<const sockaddr&>(v4));
  }
  sockaddr_in6 v6{.sin6_family = AF_INET6};
  EXPECT_EQ(inet_pton(AF_INET6, text.c_str(), &v6.sin6_addr), 1) << text;
  return is_public_address(reinterpret_cast<const sockaddr&>(v6));
}

void expect_in_every_spelling(const std::string& v4, bool expected) {
  for (const char* prefix : {"", "::ffff:", "64:ff9b::"}) {
    EXPECT_EQ(is_public(prefix + v4), expected) << prefix << v4;
  }
}

TEST(Address, ClosedRangesAreRefusedFromEndToEnd) {
  for (const char* v4 :
       {"0.0.0.0",         "0.255.255.255",   "10.0.0.0",        "10.255.255.255", "100.64.0.0",
        "100.127.255.255", "127.0.0.1",       "127.255.255.255", "168.63.129.16",  "169.254.0.0",
        "169.254.255.255", "172.16.0.0",      "172.31.255.255",  "192.0.0.192",    "192.0.2.1",
        "192.168.0.0",     "192.168.255.255", "198.18.0.0",      "198.19.255.255", "224.0.0.0",
        "255.255.255.255"}) {
    expect_in_every_spelling(v4, false);
  }
}

TEST(Address, TheirNeighboursArePublic) {
  for (const char* v4 :
       {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255",
        "128.0.0.0", "169.253.255.255", "169.255.0.0", "172.15.255.255", "172.32.0.0",
        "192.167.255.255", "192.169.0.0", "198.17.255.255", "198.20.0.0", "223.255.255.255"}) {
    expect_in_every_spelling(v4, true);
  }
}

TEST(Address, OnlyGlobalUnicastIsPublicInIpv6) {
  for (const char* v6 : {"::", "::1", "::127.0.0.1", "fe80::1", "fec0::1", "fc00::1", "fdff::1",
                         "ff02::1", "64:ff9b:1::1", "2001::1", "2001:db8::1", "2002:7f00:1::"}) {
    EXPECT_FALSE(is_public(v6)) << v6;
  }
  for (const char* v6 : {"2001:200::1", "2600::1", "2a00::1"}) EXPECT_TRUE(is_public(v6)) << v6;
}

TEST(Address, OtherFamiliesAreRefused) { EXPECT_FALSE(is_public_address({.sa_family = AF_UNIX})); }

}  // namespace
}  // namespace tokenmill
