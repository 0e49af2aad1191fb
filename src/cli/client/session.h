#pragma once

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "cli/client/transfer.h"

namespace tokenmill {

struct SessionOptions {
  std::string url = "http://localhost:8000/v1";
  std::string model_name;  // Empty for the server's first.
  std::string api_key;
  std::optional<int> max_tokens;
  bool stats = false;
};

// Asks a server, and prints its replies as they come: their text on standard output, and
// everything else on standard error.
class Session {
 public:
  // Throws Error if the server cannot name its model.
  explicit Session(SessionOptions options);

  const std::string& model() const { return options_.model_name; }

  // Posts `body` with the common fields, and returns the reply's text. In a terminal, Ctrl-C cuts
  // it short. Throws Error.
  std::string ask(const std::string& path, Json body) const;

 private:
  Target target(const std::string& path) const;

  SessionOptions options_;
};

}  // namespace tokenmill
