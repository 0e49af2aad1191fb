#include <charconv>

#include "base/strings.h"
#include "engine/options/field.h"
#include "engine/options/groups.h"

namespace tokenmill::options::rows {

using enum InVllm;

namespace {

void store_socket_mode(Options& options, const ValueType&, const Value& value) {
  const auto& text = std::get<std::string>(value);
  const char* end = text.data() + text.size();
  unsigned mode = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + (text.starts_with("0o") ? 2 : 0), end, mode, 8);
  if (error != std::errc() || stop != end || mode > 0777) {
    throw Error("--uds-mode must be octal permissions such as 660, not '{:.80}'", text);
  }
  options.server.uds_mode = static_cast<int>(mode);
}

void store_unlogged_paths(Options& options, const ValueType&, const Value& value) {
  for (const std::string& word : std::get<std::vector<std::string>>(value)) {
    for (const std::string_view path : split(word, ',')) {
      if (!trim(path).empty()) options.server.unlogged_paths.emplace_back(trim(path));
    }
  }
}

void store_no_request_log(Options& options, const ValueType&, const Value& value) {
  options.frontend.enable_log_requests = !std::get<bool>(value);
}

}  // namespace

// clang-format off

Rows http() {
  return {
      works("--host", text(), field(&ServerOptions::host),
            "The address to listen on; by default all interfaces."),
      works("--port", {.kind = Kind::integer, .most = 65535, .may_be_unset = false},
            field(&ServerOptions::port), "The port to listen on, or 0 for any free one."),
      works("--uds", text(), field(&ServerOptions::uds),
            "A Unix socket to listen on instead of the host and port."),
      works("--uds-mode", text(), {store_socket_mode},
            "That socket's permissions, such as 660; by default what the umask leaves.", none),
      works("--api-key VLLM_API_KEY", {.kind = Kind::words, .secret = true},
            field(&ServerOptions::api_keys), "Keys, one of which a request must bear."),
      works("--root-path", text(), field(&ServerOptions::root_path),
            "The path prefix under which a proxy exposes the server."),
      works("--allowed-origins", json_list(), field(&ServerOptions::allowed_origins),
            "The origins that CORS allows."),
      works("--allowed-methods", json_list(), field(&ServerOptions::allowed_methods),
            "The methods that CORS allows."),
      works("--allowed-headers", json_list(), field(&ServerOptions::allowed_headers),
            "The headers that CORS allows."),
      works("--allow-credentials", boolean(), field(&ServerOptions::allow_credentials),
            "Let CORS requests carry credentials."),
      works("--enable-request-id-headers", boolean(),
            field(&ServerOptions::enable_request_id_headers), "Put X-Request-Id on replies."),
      works("--disable-fastapi-docs", boolean(), field(&ServerOptions::disable_openapi),
            "Leave out /openapi.json."),
      works("--disable-web-page", boolean(), field(&ServerOptions::disable_web_page),
            "Leave out the web page at /.", none),
      works("VLLM_SERVER_DEV_MODE", boolean(), field(&ServerOptions::dev_mode),
            "Open /reset_prefix_cache."),
      works("VLLM_ENABLE_RESPONSES_API_STORE", boolean(),
            field(&ServerOptions::enable_responses_store),
            "Keep the replies of /v1/responses, to be fetched or continued by their id."),
      works("--responses-store-bytes", size(1, kNoLimit),
            field(&ServerOptions::responses_store_bytes),
            "The size of that store. The oldest replies make room.", none),
      works("--max-body-bytes", size(1, kNoLimit), field(&ServerOptions::max_body_bytes),
            "The largest request body.", none),
      works("--max-json-depth", integer(1, 1024), field(&ServerOptions::max_json_depth),
            "The deepest nesting in a request body.", none),
      works("--stream-buffer-bytes", size(1, kNoLimit), field(&ServerOptions::stream_buffer_bytes),
            "Unsent output past which a slow client gets its tokens in larger chunks.", none),
  };
}

Rows tls() {
  using Client = ServerOptions::ClientCertificate;
  return {
      works("--ssl-certfile", text(), field(&ServerOptions::ssl_certfile),
            "Serve HTTPS with this PEM file. It holds the certificate, then any intermediate ones."),
      works("--ssl-keyfile", text(), field(&ServerOptions::ssl_keyfile),
            "The private key, if it is not in that file."),
      works("--ssl-ca-certs", text(), field(&ServerOptions::ssl_ca_certs),
            "The authorities that may sign clients' certificates."),
      works("--ssl-cert-reqs",
            one_of({{"0", Client::none}, {"1", Client::optional}, {"2", Client::required}}),
            field(&ServerOptions::ssl_cert_reqs),
            "Whether a client's certificate is not asked for (0), optional (1) or required (2)."),
      works("--ssl-ciphers", text(), field(&ServerOptions::ssl_ciphers),
            "OpenSSL's cipher list for TLS 1.2; by default ECDHE with AES-GCM or ChaCha20.", newer),
      works("--enable-ssl-refresh", boolean(), field(&ServerOptions::enable_ssl_refresh),
            "Read the TLS files again when they change."),
  };
}

Rows timeouts() {
  return {
      works("--header-timeout", seconds(0.001), field(&ServerOptions::header_timeout),
            "Seconds that a request's headers may take, and before them the TLS handshake.", none),
      works("--transfer-timeout", seconds(0.001), field(&ServerOptions::transfer_timeout),
            "Seconds that a body or a reply may go without progress.", none),
      works("--min-body-rate", size(0), field(&ServerOptions::min_body_rate),
            "Bytes a second that a body must average. It may fall behind by --transfer-timeout, "
            "and 0 sets no rate.", none),
      works("VLLM_HTTP_TIMEOUT_KEEP_ALIVE", seconds(0), field(&ServerOptions::keep_alive_timeout),
            "Seconds that an idle connection stays open."),
      works("--sse-comment-interval", seconds(0.001), field(&ServerOptions::sse_comment_interval),
            "Seconds of silence after which a stream sends a comment, so that proxies wait.", none),
      works("--shutdown-delay", seconds(0), field(&ServerOptions::shutdown_delay),
            "Seconds after SIGTERM or SIGINT in which /health fails but requests are still served.",
            none),
      works("--shutdown-timeout", seconds(0), field(&ServerOptions::shutdown_timeout),
            "Seconds that running requests then get to finish.", newer),
  };
}

Rows logging() {
  return {
      works("--enable-log-requests", boolean(), field(&FrontendOptions::enable_log_requests),
            "Log each request as it arrives, and at level debug its prompt too."),
      works("--max-log-len", integer(), field(&FrontendOptions::max_log_len),
            "The most characters of a prompt to log."),
      works("--disable-log-requests", boolean(), {store_no_request_log},
            "The opposite of --enable-log-requests.", older),
      works("--disable-log-stats", boolean(), field(&FrontendOptions::disable_log_stats),
            "Leave out the periodic line on throughput and cache use."),
      works("--disable-uvicorn-access-log", boolean(), field(&ServerOptions::disable_access_log),
            "Leave out the line for each HTTP request."),
      works("--disable-access-log-for-endpoints", words(), {store_unlogged_paths},
            "Paths whose successes are logged only at level debug, as those of /health, /ping and "
            "/metrics always are.", newer),
  };
}

// clang-format on

}  // namespace tokenmill::options::rows
