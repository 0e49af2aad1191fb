#include "parallel/handshake.h"

#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <array>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill::parallel {
namespace {

using Digest = std::array<unsigned char, 32>;

// The roles keep one side's proof from serving as the other's.
std::string proof_of(std::string_view role, const std::string& secret, const std::string& nonces) {
  const std::string text = fmt::format("{} {}", role, nonces);
  Digest digest{};
  check(HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
             nullptr) != nullptr,
        "a keyed hash");
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// Empty unless the message has such a text.
std::string text_in(const Json& message, const char* key) {
  const auto found = message.find(key);
  return found != message.end() && found->is_string() ? found->get<std::string>() : "";
}

int index_in(const Json& message, const char* key) {
  const std::optional<int> index = parse_number<int>(dump_json(message.at(key)));
  if (!index) throw Error("it is not a tokenmill host");
  return *index;
}

void check_proof(const Json& message, const std::string& expected) {
  const std::string given = text_in(message, "proof");
  if (given.size() != expected.size() ||
      CRYPTO_memcmp(given.data(), expected.data(), given.size()) != 0) {
    throw Error("the hosts do not have the same --distributed-secret");
  }
}

}  // namespace

std::string random_text() {
  Digest bytes{};
  check(RAND_bytes(bytes.data(), bytes.size()) == 1, "random bytes");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Challenger::Challenger(std::string secret) : secret_(std::move(secret)), nonces_(random_text()) {}

Json Challenger::challenge() const { return {{"tokenmill_challenge", nonces_}}; }

Application Challenger::read(const Json& message) {
  Application application;
  try {
    nonces_ += message.at("nonce").get<std::string>();
    application.host = index_in(message, "host");
    application.rank = index_in(message, "rank");
    message.at("terms").get_to(application.terms);
  } catch (const Json::exception&) {
    throw Error("it is not a tokenmill host");
  }
  check_proof(message, proof_of("applicant", secret_, nonces_));
  return application;
}

Json Challenger::admission() const { return {{"proof", proof_of("host 0", secret_, nonces_)}}; }

Json Challenger::refusal(const std::string& reason) { return {{"refusal", reason}}; }

Json Applicant::apply(const Json& challenge, const Application& application) {
  const std::string theirs = text_in(challenge, "tokenmill_challenge");
  if (theirs.empty()) throw Error("it is not a tokenmill host");
  const std::string own = random_text();
  nonces_ = theirs + own;
  return {{"nonce", own},
          {"proof", proof_of("applicant", secret_, nonces_)},
          {"host", application.host},
          {"rank", application.rank},
          {"terms", application.terms}};
}

void Applicant::check_answer(const Json& answer) const {
  if (answer.contains("refusal")) throw Error("{}", text_in(answer, "refusal"));
  check_proof(answer, proof_of("host 0", secret_, nonces_));
}

std::optional<std::string> compare_terms(const Terms& of_host_0, const Application& application) {
  std::set<std::string> names;
  for (const Terms* terms : {&of_host_0, &application.terms}) {
    for (const auto& [name, value] : *terms) names.insert(name);
  }
  std::vector<std::string> differences;
  for (const std::string& name : names) {
    const auto value_in = [&](const Terms& terms) {
      return terms.contains(name) ? terms.at(name) : "not set";
    };
    if (value_in(of_host_0) == value_in(application.terms)) continue;
    differences.push_back(fmt::format("{} is {} on host 0 but {} on host {}", name,
                                      value_in(of_host_0), value_in(application.terms),
                                      application.host));
  }
  if (differences.empty()) return std::nullopt;
  return fmt::format("the hosts do not match: {}", fmt::join(differences, "; "));
}

}  // namespace tokenmill::parallel
