#include "cli/serve.h"

#include <gtest/gtest.h>

namespace tokenmill {
namespace {

TEST(Serve, IsOpenToTheNetworkBeyondLoopbackWithoutAKey) {
  for (const char* host : {"", "0.0.0.0", "::", "192.0.2.1", "127.example.org"}) {
    EXPECT_TRUE(is_open_to_network({.host = host})) << host;
    EXPECT_FALSE(is_open_to_network({.host = host, .api_keys = {"key"}})) << host;
    EXPECT_FALSE(is_open_to_network({.host = host, .uds = "socket"})) << host;
    using enum ServerOptions::ClientCertificate;
    EXPECT_FALSE(is_open_to_network({.host = host, .ssl_cert_reqs = required})) << host;
    EXPECT_TRUE(is_open_to_network({.host = host, .ssl_cert_reqs = optional})) << host;
  }
  for (const char* host : {"127.0.0.1", "127.8.9.1", "localhost", "::1"}) {
    EXPECT_FALSE(is_open_to_network({.host = host})) << host;
  }
}

}  // namespace
}  // namespace tokenmill
