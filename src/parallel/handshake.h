#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "base/json_fwd.h"

// The three messages by which a rank of another host joins: host 0's challenge, the rank's
// application, and host 0's answer. Each side proves that it knows the secret, without sending it.
namespace tokenmill::parallel {

// What all hosts must agree on: values by the names that the user knows.
using Terms = std::map<std::string, std::string>;

struct Credentials {
  std::string secret;  // May be empty.
  Terms terms;
};

struct Application {
  int host = 0;
  int rank = 0;
  Terms terms;
};

// 256 bits that nobody can guess.
std::string random_text();

// Host 0's side, for one connection.
class Challenger {
 public:
  explicit Challenger(std::string secret);

  Json challenge() const;
  // Throws Error for a message that is no application, or that lacks the proof.
  Application read(const Json& message);
  Json admission() const;
  static Json refusal(const std::string& reason);

 private:
  std::string secret_;
  std::string nonces_;  // Ours, and after read() the applicant's too.
};

// The other side. Both members throw Error.
class Applicant {
 public:
  explicit Applicant(std::string secret) : secret_(std::move(secret)) {}

  Json apply(const Json& challenge, const Application& application);
  void check_answer(const Json& answer) const;

 private:
  std::string secret_;
  std::string nonces_;
};

// Nothing if they agree. Otherwise every difference, for the user.
std::optional<std::string> compare_terms(const Terms& of_host_0, const Application& application);

}  // namespace tokenmill::parallel
