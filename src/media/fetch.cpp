#include "media/fetch.h"

#include <algorithm>
#include <fstream>

#include "base/ascii.h"
#include "base/error.h"
#include "base/strings.h"
#include "bridge/call.h"
#include "checkpoint/hub/http.h"
#include "media/address.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 5;

void check_size(size_t bytes, const MediaPolicy& policy) {
  if (bytes > policy.max_bytes) {
    throw Error("it is larger than {} bytes (--max-image-bytes)", policy.max_bytes);
  }
}

hub::Url parse(std::string_view url) {
  // Browsers take spaces and other scripts as they are typed, so people send them so.
  const auto parsed = hub::parse_url(hub::escape_url(url, "%:/?#[]@!$&'()*+,;="));
  if (!parsed) throw Error("the URL is malformed");
  return *parsed;
}

std::string read_local(const fs::path& path, const MediaPolicy& policy) {
  if (policy.local_folder.empty()) {
    throw Error("file: URLs are taken only with --allowed-local-media-path");
  }
  std::error_code error;
  const fs::path folder = fs::canonical(policy.local_folder, error);
  if (error) throw Error("--allowed-local-media-path cannot be read: {}", error.message());
  const fs::path real = fs::canonical(path, error);
  // One message for all, so that it does not tell which files exist elsewhere.
  if (error || std::ranges::mismatch(folder, real).in1 != folder.end() ||
      !fs::is_regular_file(real, error)) {
    throw Error("{} is not a file under --allowed-local-media-path", path.string());
  }
  std::ifstream file(real, std::ios::binary | std::ios::ate);
  if (!file) throw Error("{}: {}", path.string(), errno_message());
  check_size(file.tellg(), policy);
  std::string bytes(file.tellg(), '\0');
  if (!file.seekg(0).read(bytes.data(), std::ssize(bytes))) {
    throw Error("{} cannot be read to its end", path.string());
  }
  return bytes;
}

// Without the brackets of an IPv6 address, or the dot that may end a name.
std::string bare_host(std::string_view host) {
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.ends_with('.')) host.remove_suffix(1);
  return ascii_lower(host);
}

// One request. The body of a 2xx response goes to `body`.
hub::Response ask(const hub::Url& url, const MediaPolicy& policy, Clock::time_point deadline,
                  std::string& body) {
  if (url.scheme != "http" && url.scheme != "https") throw Error("it redirects away from HTTP");
  const bool is_named = std::ranges::count(policy.domains, bare_host(url.host), bare_host) > 0;
  if (!is_named && !policy.domains.empty()) {
    throw Error("the host {} is not in --allowed-media-domains", url.host);
  }

  // Judging the address that is connected to, not the name, leaves DNS no way to swap it.
  bool met_closed_address = false;
  hub::HttpSession::AddressFilter only_public = [&](const sockaddr& address) {
    const bool is_public = is_public_address(address);
    met_closed_address |= !is_public;
    return is_public;
  };
  const hub::Settings settings = hub::read_network_settings();
  hub::HttpSession session(settings, is_named ? nullptr : only_public);
  try {
    return session.get_before(deadline, url.whole,
                              [&](const hub::Response&, std::string_view bytes) {
                                check_size(body.size() + bytes.size(), policy);
                                body += bytes;
                              });
  } catch (const hub::PassingError&) {
    if (!met_closed_address) throw;
    throw Error(
        "{} has a loopback, private or link-local address, and --allowed-media-domains "
        "does not name it",
        url.host);
  }
}

std::string download(hub::Url url, const MediaPolicy& policy) {
  const Clock::time_point deadline = Clock::now() + policy.timeout;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    std::string body;
    const hub::Response response = ask(url, policy, deadline, body);
    if (response.status / 100 == 2) return body;
    if (response.redirect.empty()) throw Error("{} answered {}", url.host, response.status);
    if (!policy.follow_redirects)
      throw Error("it redirects, and VLLM_MEDIA_URL_ALLOW_REDIRECTS is off");
    url = parse(response.redirect);
  }
  throw Error("it redirects more than {} times", kMaxRedirects);
}

std::string fetch(std::string_view url, const MediaPolicy& policy) {
  const std::string scheme = ascii_lower(url.substr(0, url.substr(0, 8).find(':') + 1));
  if (scheme == "http:" || scheme == "https:") return download(parse(url), policy);
  if (scheme == "file:") return read_local(parse(url).path, policy);
  if (scheme != "data:") throw Error("the URL must start with data:, http:, https: or file:");
  std::string bytes = bridge::call(bridge::tokenmill_data_url_decode, bridge::borrow(url));
  check_size(bytes.size(), policy);
  return bytes;
}

}  // namespace

std::string fetch_media(std::string_view url, const MediaPolicy& policy) {
  try {
    return fetch(trim(url), policy);
  } catch (const Error& error) {
    throw InvalidRequest("image_url", "cannot fetch the image: {}", error.what());
  }
}

}  // namespace tokenmill
