#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tokenmill {

// Where a request's media may come from, and how large it may be.
struct MediaPolicy {
  // file: URLs must lead to somewhere under this folder. Empty forbids them.
  std::filesystem::path local_folder;
  // If any are named, only these hosts are asked, whatever their address. Otherwise any host is
  // that has a public address.
  std::vector<std::string> domains;
  bool follow_redirects = true;
  std::chrono::milliseconds timeout{5000};  // For a whole download, redirects included.
  size_t max_bytes = size_t{32} << 20;
  int64_t max_pixels = int64_t{64} << 20;
};

// The bytes behind a data:, file:, http: or https: URL. Blocks for up to the policy's timeout.
// Throws InvalidRequest with the reason.
std::string fetch_media(std::string_view url, const MediaPolicy& policy);

}  // namespace tokenmill
