#include "server/http/tls_session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <new>
#include <utility>

namespace tokenmill::http {
namespace {

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;

void move_output(SSL* ssl, std::string& bytes) {
  BIO* output = SSL_get_wbio(ssl);
  const size_t count = BIO_ctrl_pending(output);
  bytes.resize(bytes.size() + count);
  BIO_read(output, bytes.data() + bytes.size() - count, static_cast<int>(count));
}

std::string describe_failure(const SSL* ssl) {
  std::string reason = take_tls_error();
  if (const long verdict = SSL_get_verify_result(ssl); verdict != X509_V_OK) {
    reason.append(": ").append(X509_verify_cert_error_string(verdict));
  }
  return reason;
}

}  // namespace

TlsSession::TlsSession(TlsContext& context) : ssl_(SSL_new(context.current()), SSL_free) {
  if (!ssl_) throw std::bad_alloc();
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (SSL_get_rbio(ssl_.get()) == nullptr || SSL_get_wbio(ssl_.get()) == nullptr) {
    throw std::bad_alloc();
  }
  SSL_set_accept_state(ssl_.get());
}

TlsSession::Status TlsSession::decrypt(std::string_view bytes, std::string& text) {
  const bool is_method = !bytes.empty() && bytes.front() >= 'A' && bytes.front() <= 'Z';
  if (!std::exchange(has_input_, true) && is_method) return Status::plain_http;

  ERR_clear_error();  // or another connection's failure counts as ours
  BIO_write(SSL_get_rbio(ssl_.get()), bytes.data(), static_cast<int>(bytes.size()));
  std::array<char, kRecordBytes> record;
  int count = 0;
  while ((count = SSL_read(ssl_.get(), record.data(), record.size())) > 0) {
    text.append(record.data(), count);
  }
  switch (SSL_get_error(ssl_.get(), count)) {
    case SSL_ERROR_WANT_READ:
      return Status::open;
    case SSL_ERROR_ZERO_RETURN:
      return Status::ended;
    default:
      failure_ = describe_failure(ssl_.get());
      return Status::failed;
  }
}

std::optional<std::string> TlsSession::encrypt(std::string_view text) {
  std::string bytes;
  move_output(ssl_.get(), bytes);
  // A record at a time, because OpenSSL's buffer never shrinks.
  while (!text.empty()) {
    const std::string_view record = text.substr(0, kRecordBytes);
    if (SSL_write(ssl_.get(), record.data(), static_cast<int>(record.size())) <= 0) {
      failure_ = take_tls_error();
      return std::nullopt;
    }
    move_output(ssl_.get(), bytes);
    text.remove_prefix(record.size());
  }
  return bytes;
}

bool TlsSession::has_output() const { return BIO_ctrl_pending(SSL_get_wbio(ssl_.get())) > 0; }

std::string TlsSession::end() {
  const bool has_ended = (SSL_get_shutdown(ssl_.get()) & SSL_SENT_SHUTDOWN) != 0;
  if (failure_.empty() && !has_ended && SSL_is_init_finished(ssl_.get()) == 1) {
    SSL_shutdown(ssl_.get());
  }
  std::string bytes;
  move_output(ssl_.get(), bytes);
  return bytes;
}

}  // namespace tokenmill::http
