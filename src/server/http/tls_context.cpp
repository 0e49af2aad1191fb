#include "server/http/tls_context.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace tokenmill::http {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

constexpr std::chrono::seconds kRefreshInterval{1};

class PemFile {
 public:
  PemFile(std::string_view flag, const std::string& path)
      : name_(fmt::format("{} {}", flag, path)) {
    try {
      text_ = read_text_file(path);
    } catch (const Error& error) {
      throw Error("{}: {}", flag, error.what());
    }
  }

  const std::string& name() const { return name_; }

  // At least one.
  std::vector<Certificate> certificates() const {
    const Bio reader = open();
    std::vector<Certificate> found;
    while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, no_password, nullptr)) {
      found.emplace_back(next, X509_free);
    }
    const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    const std::string reason = take_tls_error();
    if (!reached_end) {
      throw Error("{}: certificate {} is damaged: {}", name_, found.size() + 1, reason);
    }
    if (found.empty()) throw Error("{} holds no certificate in PEM form", name_);
    return found;
  }

  // Null if there is none.
  Key key() const {
    Key found(PEM_read_bio_PrivateKey(open().get(), nullptr, no_password, nullptr), EVP_PKEY_free);
    ERR_clear_error();
    if (found || !holds("PRIVATE KEY-----")) return found;
    if (holds("ENCRYPTED")) {
      throw Error("{}: the key has a passphrase; remove it with 'openssl pkey'", name_);
    }
    throw Error("{}: the key is damaged", name_);
  }

 private:
  // OpenSSL would otherwise ask at the terminal.
  static int no_password(char*, int, int, void*) { return -1; }

  bool holds(std::string_view words) const { return text_.find(words) != std::string::npos; }

  Bio open() const {
    ERR_clear_error();
    return {BIO_new_mem_buf(text_.data(), static_cast<int>(text_.size())), BIO_free};
  }

  std::string name_;
  std::string text_;
};

void require_accepted(long status, std::string_view what) {
  if (status != 1) throw Error("{} cannot be used: {}", what, take_tls_error());
}

void use_identity(SSL_CTX* context, const TlsSettings& settings) {
  const PemFile file("--ssl-certfile", settings.certificate_file);
  const std::vector<Certificate> chain = file.certificates();
  X509* own = chain.front().get();
  const bool is_one_file = settings.key_file.empty();
  const PemFile key_file = is_one_file ? file : PemFile("--ssl-keyfile", settings.key_file);
  const Key key = key_file.key();
  if (!key) {
    throw Error("{} holds no private key in PEM form{}", key_file.name(),
                is_one_file ? ": give --ssl-keyfile" : "");
  }
  if (X509_check_private_key(own, key.get()) != 1) {
    ERR_clear_error();
    throw Error("the key in {} does not match the first certificate in {}", key_file.name(),
                file.name());
  }
  require_accepted(SSL_CTX_use_certificate(context, own), file.name());
  for (size_t i = 1; i < chain.size(); ++i) {
    require_accepted(SSL_CTX_add1_chain_cert(context, chain[i].get()), file.name());
  }
  require_accepted(SSL_CTX_use_PrivateKey(context, key.get()), key_file.name());
  if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0) {
    log::warning("The certificate in {} has expired: clients will refuse it", file.name());
  }
}

void check_clients(SSL_CTX* context, const TlsSettings& settings) {
  using enum TlsSettings::ClientCertificate;
  if (settings.authorities_file.empty()) return;
  const PemFile file("--ssl-ca-certs", settings.authorities_file);
  for (const Certificate& authority : file.certificates()) {
    require_accepted(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()),
                     file.name());
  }
  if (settings.client_certificate == none) {
    log::warning("Clients need no certificate: --ssl-ca-certs takes --ssl-cert-reqs 2 for that");
    return;
  }
  const int demand = settings.client_certificate == required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | demand, nullptr);
  // Without one, a verified client that resumes its session is refused.
  static constexpr unsigned char kSessionContext = 1;
  SSL_CTX_set_session_id_context(context, &kSessionContext, 1);
}

std::shared_ptr<SSL_CTX> load(const TlsSettings& settings) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (!context) throw Error("OpenSSL failed to start: {}", take_tls_error());
  // The system's own settings may ask for more.
  if (SSL_CTX_get_min_proto_version(context.get()) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  }
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  const char* ciphers =
      settings.ciphers.empty() ? "ECDHE+AESGCM:ECDHE+CHACHA20" : settings.ciphers.c_str();
  require_accepted(SSL_CTX_set_cipher_list(context.get(), ciphers),
                   fmt::format("--ssl-ciphers {}", ciphers));
  use_identity(context.get(), settings);
  check_clients(context.get(), settings);
  return context;
}

}  // namespace

TlsContext::TlsContext(TlsSettings settings)
    : settings_(std::move(settings)), versions_(file_versions()), context_(load(settings_)) {}

ssl_ctx_st* TlsContext::current() {
  const auto now = std::chrono::steady_clock::now();
  if (!settings_.refresh || now < next_check_) return context_.get();
  next_check_ = now + kRefreshInterval;
  const std::string versions = file_versions();
  if (versions == versions_) return context_.get();
  try {
    context_ = load(settings_);
    versions_ = versions;
    log::info("Loaded the changed TLS files");
  } catch (const Error& error) {
    // The cause may pass with no further change to the files, so each check tries again.
    if (std::exchange(faulty_versions_, versions) != versions) {
      log::warning("Keeping the earlier TLS files: {}", error.what());
    }
  }
  return context_.get();
}

// Through links, which is how Kubernetes and certbot put new files in place.
std::string TlsContext::file_versions() const {
  std::string versions;
  for (const std::string* path :
       {&settings_.certificate_file, &settings_.key_file, &settings_.authorities_file}) {
    struct stat file{};
    stat(path->c_str(), &file);
    versions += fmt::format("{} {} {}.{};", file.st_ino, file.st_size, file.st_ctim.tv_sec,
                            file.st_ctim.tv_nsec);
  }
  return versions;
}

std::string take_tls_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown cause";
}

}  // namespace tokenmill::http
