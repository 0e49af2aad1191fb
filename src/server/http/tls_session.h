#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/tls_context.h"

struct ssl_st;  // OpenSSL's SSL

namespace tokenmill::http {

// The server's side of one TLS connection, as a filter on bytes. It touches no socket, so the
// connection's reads, writes and deadlines are the same with and without it.
class TlsSession {
 public:
  enum class Status : uint8_t {
    open,
    ended,       // the client has said that it will send no more
    plain_http,  // the client does not speak TLS
    failed,
  };

  explicit TlsSession(TlsContext& context);

  // Takes bytes from the network, and appends what they decrypt to.
  Status decrypt(std::string_view bytes, std::string& text);
  const std::string& failure() const { return failure_; }

  // The bytes for the network: any handshake messages and alerts that are due, then `text`.
  // Nothing if the session is in no state to carry it.
  std::optional<std::string> encrypt(std::string_view text);
  bool has_output() const;

  // The last bytes for the network: the closing message, once, if the session is sound.
  std::string end();

 private:
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  bool has_input_ = false;
  std::string failure_;
};

}  // namespace tokenmill::http
