#include "cli/loopback.h"

#include <gtest/gtest.h>

namespace tokenmill {
namespace {

TEST(Loopback, OnlyTheHostOfAUrlCounts) {
  for (const char* url : {"http://127.0.0.1:8000/v1", "http://localhost/v1", "https://[::1]:8000",
                          "http://user:word@127.8.9.1/"}) {
    EXPECT_TRUE(is_loopback_url(url)) << url;
  }
  for (const char* url : {"https://example.org/in?from=http://127.0.0.1", "http://127.example.org",
                          "http://localhost:word@example.org/", ""}) {
    EXPECT_FALSE(is_loopback_url(url)) << url;
  }
}

}  // namespace
}  // namespace tokenmill
