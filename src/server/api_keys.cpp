#include "server/api_keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/strings.h"
#include "server/probe_paths.h"
#include "server/web/page.h"

namespace tokenmill {
namespace {

ApiKeys::Digest digest_of(std::string_view key) {
  ApiKeys::Digest digest{};
  check(SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data()) !=
            nullptr,
        "OpenSSL has SHA-256");
  return digest;
}

}  // namespace

// All but the listed paths do, so a new route is guarded by default.
bool needs_key(std::string_view path) {
  return std::ranges::count(kProbePaths, path) == 0 && path != "/version" &&
         !web::is_page_file(path);
}

ApiKeys::ApiKeys(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) digests_.push_back(digest_of(trim(key)));
}

bool ApiKeys::admit(const http::Request& request) const {
  if (digests_.empty() || !needs_key(request.path) || request.method == "OPTIONS") return true;
  // Anthropic's clients send this header, and some send both.
  if (const auto key = request.header("X-Api-Key"); key && has(*key)) return true;

  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view header = request.header("Authorization").value_or("");
  return equal_ignoring_case(header.substr(0, kScheme.size()), kScheme) &&
         has(header.substr(kScheme.size()));
}

bool ApiKeys::has(std::string_view key) const {
  const Digest offered = digest_of(trim(key));
  bool found = false;
  for (const Digest& digest : digests_) {
    found |= CRYPTO_memcmp(digest.data(), offered.data(), offered.size()) == 0;
  }
  return found;
}

}  // namespace tokenmill
