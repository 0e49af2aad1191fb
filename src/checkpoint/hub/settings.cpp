#include "checkpoint/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/ascii.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace tokenmill::hub {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultTimeoutSeconds = 10;

// The first of `names` that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = ascii_lower(variable(names));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

std::chrono::milliseconds timeout(const char* name, double longest_seconds) {
  const std::string text = variable({name}, "0");
  char* end = nullptr;
  double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds >= 0)) {
    throw Error("{} must be a number of seconds, not '{}'", name, text);
  }
  if (seconds == 0) seconds = kDefaultTimeoutSeconds;
  return std::chrono::milliseconds(1 +
                                   static_cast<long>(1000 * std::min(seconds, longest_seconds)));
}

std::string saved_token(const fs::path& home) {
  const fs::path path = expand_home(variable({"HF_TOKEN_PATH"}, home / "token"));
  std::error_code ignored;
  try {
    if (fs::exists(path, ignored)) return read_text_file(path);
  } catch (const Error& error) {
    log::warning("Going on without the saved Hugging Face token: {}", error.what());
  }
  return "";
}

std::string find_token(const HubOptions& options, const fs::path& home) {
  std::string token = options.token;
  if (token.empty() && !is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) {
    token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
    if (token.empty()) token = saved_token(home);
  }
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

// libcurl's built-in path is right only on the distribution that it was built for.
std::set<std::string> find_ca_bundles() {
  std::set<std::string> bundles;
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string path = variable({name}); !path.empty()) bundles.insert(std::move(path));
  }
  if (!bundles.empty()) return bundles;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return {path};
  }
  return {};
}

}  // namespace

fs::path expand_home(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  std::string home = variable({"HOME"});
  if (home.empty()) {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : fs::temp_directory_path().string();
  }
  return home + path.substr(1);
}

Settings read_settings(const HubOptions& options) {
  const fs::path home =
      expand_home(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  const std::string cache = options.download_dir.empty()
                                ? variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")
                                : options.download_dir.string();
  std::string endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw Error("HF_ENDPOINT must start with https:// or http://, but is '{}'", endpoint);
  }
  Settings settings = read_network_settings();
  settings.cache = fs::absolute(expand_home(cache));
  settings.endpoint = endpoint;
  settings.token = find_token(options, home);
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.progress_bar = isatty(STDERR_FILENO) == 1 && !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"});
  settings.lookup_timeout = timeout("HF_HUB_ETAG_TIMEOUT", 60);
  settings.stall_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT", 3600);
  return settings;
}

Settings read_network_settings() {
  return {.ca_bundles = find_ca_bundles(),
          .ca_folder = variable({"SSL_CERT_DIR"}),
          .http_proxy = variable({"http_proxy", "HTTP_PROXY"})};
}

}  // namespace tokenmill::hub
