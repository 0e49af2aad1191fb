#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

struct ssl_ctx_st;  // OpenSSL's SSL_CTX

namespace tokenmill::http {

// The files are PEM.
struct TlsSettings {
  enum class ClientCertificate : uint8_t { none, optional, required };

  std::string certificate_file;  // the server's certificate, then any intermediate ones
  std::string key_file;          // empty if the key is in `certificate_file`
  std::string authorities_file;  // who may sign clients' certificates
  ClientCertificate client_certificate = ClientCertificate::none;
  std::string ciphers;  // for TLS 1.2, in OpenSSL's notation
  bool refresh = false;
};

// The certificates and rules that new connections start from. One thread at a time.
class TlsContext {
 public:
  // Throws Error, naming the flag and the file at fault.
  explicit TlsContext(TlsSettings settings);

  // With `refresh`, files that have changed are read again first. If they are faulty, as in the
  // middle of a renewal, the earlier ones stay in use.
  ssl_ctx_st* current();

 private:
  std::string file_versions() const;

  TlsSettings settings_;
  std::string versions_;
  std::string faulty_versions_;  // the last that were warned of
  std::chrono::steady_clock::time_point next_check_;
  std::shared_ptr<ssl_ctx_st> context_;
};

// OpenSSL's reason for this thread's failure, which it then forgets.
std::string take_tls_error();

}  // namespace tokenmill::http
