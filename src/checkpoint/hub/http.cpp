#include "checkpoint/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>
#include <utility>

#include "base/ascii.h"
#include "base/files.h"
#include "base/strings.h"

namespace tokenmill::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxHeaderBytes = 300 << 10;  // Older versions of libcurl have no limit.

// What libcurl's callbacks share. No exception may pass through libcurl, so they keep it here.
struct Transfer {
  CURL* curl;
  const HttpSession::BodySink* sink;
  std::chrono::milliseconds stall_timeout;
  Clock::time_point last_heard = Clock::now();
  size_t header_bytes = 0;
  Response response;
  std::exception_ptr failure;
};

size_t on_header(char* data, size_t, size_t size, Transfer* transfer) {
  const std::string_view line(data, size);
  transfer->last_heard = Clock::now();
  transfer->header_bytes += size;
  if (transfer->header_bytes > kMaxHeaderBytes) return 0;
  if (line.starts_with("HTTP/")) {
    transfer->response = {};  // What came before was a proxy's answer.
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    transfer->response.headers[ascii_lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  return size;
}

size_t on_body(char* data, size_t, size_t size, Transfer* transfer) {
  Response& response = transfer->response;
  curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &response.status);
  try {
    if (transfer->sink != nullptr && response.status / 100 == 2) {
      (*transfer->sink)(response, {data, size});
    }
  } catch (...) {
    transfer->failure = std::current_exception();
    return 0;
  }
  transfer->last_heard = Clock::now();
  return size;
}

int abort_if_stalled(Transfer* transfer, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return Clock::now() - transfer->last_heard > transfer->stall_timeout ? 1 : 0;
}

curl_socket_t open_if_passed(HttpSession::AddressFilter* filter, curlsocktype,
                             curl_sockaddr* peer) {
  // libcurl keeps room after this field for an address of any family.
  if (!(*filter)(peer->addr)) return CURL_SOCKET_BAD;
  return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

// Scheme, host and port. Empty if `url` is malformed.
std::string origin(const std::string& url) {
  const std::optional<Url> parts = parse_url(url);
  return parts ? fmt::format("{} {} {}", parts->scheme, parts->host, parts->port) : "";
}

[[noreturn]] void throw_failure(CURLcode code, const char* detail) {
  if (*detail == '\0') detail = curl_easy_strerror(code);
  switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
      throw PassingError("the transfer stalled");
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      throw Error("{}. Set SSL_CERT_FILE to the certificates that should be trusted", detail);
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
      throw Error("{}", detail);
    default:
      throw PassingError("{}", detail);
  }
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpSession::HttpSession(const Settings& settings, AddressFilter filter)
    : settings_(settings), filter_(std::move(filter)), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw Error("libcurl failed to start");
}

Response HttpSession::head(const std::string& url, std::chrono::milliseconds timeout) {
  prepare(url);
  curl_easy_setopt(curl_.get(), CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT_MS, std::max<long>(1, timeout.count()));
  return perform(nullptr);
}

Response HttpSession::get(const std::string& url, uint64_t offset, const BodySink& sink) {
  prepare(url);
  if (offset > 0) curl_easy_setopt(curl_.get(), CURLOPT_RANGE, fmt::format("{}-", offset).c_str());
  curl_easy_setopt(curl_.get(), CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl_.get(), CURLOPT_NOPROGRESS, 0L);
  return perform(&sink);
}

Response HttpSession::get_before(Clock::time_point deadline, const std::string& url,
                                 const BodySink& sink) {
  prepare(url);
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT_MS, std::max<long>(1, left.count()));
  return perform(&sink);
}

void HttpSession::prepare(const std::string& url) {
  CURL* curl = curl_.get();
  const bool is_plain = url.starts_with("http://");
  if (!is_plain && !url.starts_with("https://")) {
    throw Error("the server redirects to an address that is not HTTP");
  }
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "tokenmill");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Or a time-out waits for a hanging DNS lookup.
#endif
  if (filter_) {
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_if_passed);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, &filter_);
  } else if (is_plain && !settings_.http_proxy.empty()) {
    curl_easy_setopt(curl, CURLOPT_PROXY, settings_.http_proxy.c_str());
  }
  if (!is_plain) trust_certificates();
  if (!settings_.token.empty() && !origin(url).empty() &&
      origin(url) == origin(settings_.endpoint)) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
}

void HttpSession::trust_certificates() {
  CURL* curl = curl_.get();
  if (certificates_.empty()) {
    std::string joined;
    for (const std::string& path : settings_.ca_bundles) joined += read_text_file(path) + "\n";
    certificates_ = std::move(joined);
  }
  const char* folder = settings_.ca_folder.empty() ? nullptr : settings_.ca_folder.c_str();
  curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
  curl_easy_setopt(curl, CURLOPT_CAINFO, nullptr);
  if (certificates_.empty()) return;
  curl_blob blob{certificates_.data(), certificates_.size(), CURL_BLOB_COPY};
  curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
  curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &blob);
}

Response HttpSession::perform(const BodySink* sink) {
  CURL* curl = curl_.get();
  Transfer transfer{.curl = curl, .sink = sink, .stall_timeout = settings_.stall_timeout};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, abort_if_stalled);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  const CURLcode code = curl_easy_perform(curl);

  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  curl_easy_reset(curl);  // It points to this function's locals.

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) throw_failure(code, detail.data());
  return std::move(transfer.response);
}

std::optional<Url> parse_url(const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const auto get = [&](CURLUPart part, unsigned flags = 0) {
    char* value = nullptr;
    curl_url_get(parsed.get(), part, &value, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(value, curl_free);
    return std::string(value == nullptr ? "" : value);
  };
  return Url{.whole = get(CURLUPART_URL),
             .scheme = get(CURLUPART_SCHEME),
             .host = get(CURLUPART_HOST),
             .port = get(CURLUPART_PORT, CURLU_DEFAULT_PORT),
             .path = get(CURLUPART_PATH, CURLU_URLDECODE)};
}

std::string escape_url(std::string_view text, std::string_view keep) {
  const std::string plain = fmt::format("-._~{}", keep);
  std::string escaped;
  for (const unsigned char c : text) {
    const bool is_plain = (c < 0x80 && std::isalnum(c) != 0) || plain.find(c) != std::string::npos;
    escaped += is_plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return escaped;
}

}  // namespace tokenmill::hub
