#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/hub/settings.h"

namespace tokenmill::hub {

// A failure that another try may not meet: a cut, a stall, a busy server.
class PassingError : public Error {
 public:
  using Error::Error;
  std::chrono::seconds retry_after{};  // How long the server asked us to wait.
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case.
  std::string redirect;                        // An absolute URL, or empty.

  // Empty if absent.
  std::string header(const std::string& name) const;
};

// Single requests on connections that stay open. Redirects are the caller's to follow, and the
// token goes only to the endpoint's own scheme, host and port.
class HttpSession {
 public:
  using BodySink = std::function<void(const Response&, std::string_view bytes)>;
  using AddressFilter = std::function<bool(const sockaddr&)>;

  // `settings` must outlive this. With a `filter`, only the addresses that pass it are connected
  // to, and no proxy is used, as that would hide them.
  explicit HttpSession(const Settings& settings, AddressFilter filter = nullptr);

  Response head(const std::string& url, std::chrono::milliseconds timeout);

  // Asks for the bytes from `offset` on. `sink` gets the body of a 2xx response, and may throw.
  Response get(const std::string& url, uint64_t offset, const BodySink& sink);

  // The whole body, or PassingError once `deadline` has come.
  Response get_before(std::chrono::steady_clock::time_point deadline, const std::string& url,
                      const BodySink& sink);

 private:
  void prepare(const std::string& url);
  void trust_certificates();
  Response perform(const BodySink* sink);

  const Settings& settings_;
  AddressFilter filter_;
  std::string certificates_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

struct Url {
  std::string whole;
  std::string scheme;  // In lower case.
  std::string host;    // Empty for a file, as is the port.
  std::string port;
  std::string path;  // Without percent-encoding.
};

// As libcurl reads it. Nothing if `text` is malformed.
std::optional<Url> parse_url(const std::string& text);

// Percent-encodes all but unreserved characters and those in `keep`.
std::string escape_url(std::string_view text, std::string_view keep = "");

}  // namespace tokenmill::hub
