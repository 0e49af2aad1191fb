#include "cli/client/transfer.h"

#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "checkpoint/hub/settings.h"
#include "cli/client/reply.h"
#include "cli/loopback.h"

namespace tokenmill {
namespace {

// libcurl's built-in paths are right only on the distribution that it was built for.
void trust_certificates(CURL* curl) {
  static const hub::Settings settings = hub::read_network_settings();
  static std::string certificates = [] {
    std::string joined;
    for (const std::string& path : settings.ca_bundles) joined += read_text_file(path) + "\n";
    return joined;
  }();
  if (!settings.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings.ca_folder.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_CAINFO, nullptr);
  if (certificates.empty()) return;
  curl_blob blob{certificates.data(), certificates.size(), CURL_BLOB_NOCOPY};
  curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
  curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &blob);
}

}  // namespace

Transfer::Transfer(const Target& target, long timeout_seconds, Sink sink) : sink_(std::move(sink)) {
  if (!curl_) throw Error("libcurl failed to start");
  for (const std::string& header : target.headers) add_header(header.c_str());
  add_header("Expect:");  // Or a large body waits for the server's consent.
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_URL, target.url.c_str());
  set(CURLOPT_USERAGENT, "tokenmill");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT, timeout_seconds);
  // Each request has a connection to itself, like those of separate clients.
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_WRITEFUNCTION, &receive);
  set(CURLOPT_WRITEDATA, this);
  if (is_loopback_url(target.url)) set(CURLOPT_PROXY, "");
  if (!target.url.starts_with("http://")) trust_certificates(handle());
  set(CURLOPT_SSL_VERIFYPEER, target.insecure ? 0L : 1L);
  set(CURLOPT_SSL_VERIFYHOST, target.insecure ? 0L : 2L);
}

void Transfer::post(const std::string& body) { set(CURLOPT_POSTFIELDS, body.c_str()); }

void Transfer::put(std::FILE* file, curl_off_t bytes) {
  set(CURLOPT_UPLOAD, 1L);
  set(CURLOPT_READDATA, file);
  set(CURLOPT_INFILESIZE_LARGE, bytes);
}

void Transfer::stop_when(std::function<bool()> should_stop) {
  should_stop_ = std::move(should_stop);
  set(CURLOPT_XFERINFOFUNCTION, &poll);
  set(CURLOPT_XFERINFODATA, this);
  set(CURLOPT_NOPROGRESS, 0L);
}

std::string Transfer::perform() const {
  const CURLcode code = curl_easy_perform(handle());
  return code == CURLE_OK ? "" : curl_easy_strerror(code);
}

long Transfer::status() const {
  long code = 0;
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

size_t Transfer::receive(char* bytes, size_t, size_t size, Transfer* self) {
  self->sink_({bytes, size});
  return size;
}

int Transfer::poll(Transfer* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return self->should_stop_() ? 1 : 0;
}

void Transfer::add_header(const char* line) {
  headers_.reset(curl_slist_append(headers_.release(), line));
}

bool is_url(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

std::string_view without_query(std::string_view url) { return url.substr(0, url.find('?')); }

std::string fetch(const Target& target, long timeout_seconds) {
  std::string body;
  const Transfer transfer(target, timeout_seconds, [&](std::string_view bytes) { body += bytes; });
  curl_easy_setopt(transfer.handle(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(transfer.handle(), CURLOPT_MAXREDIRS, 10L);
  std::string fault = transfer.perform();
  if (fault.empty() && transfer.status() != 200) fault = describe_refusal(transfer.status(), body);
  if (!fault.empty()) throw Error("{}: {}", without_query(target.url), fault);
  return body;
}

}  // namespace tokenmill
