#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/message.h"

namespace tokenmill {

// Whether a route is guarded, where there are keys.
bool needs_key(std::string_view path);

// The keys of --api-key. They are compared as digests, so timing reveals neither bytes nor length.
class ApiKeys {
 public:
  using Digest = std::array<unsigned char, 32>;

  explicit ApiKeys(const std::vector<std::string>& keys);

  // True if there are no keys, the request needs none, or it brings one.
  bool admit(const http::Request& request) const;

 private:
  bool has(std::string_view key) const;

  std::vector<Digest> digests_;
};

}  // namespace tokenmill
