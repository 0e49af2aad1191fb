#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http/message.h"

namespace tokenmill::http {

// Which web pages may call the server from a browser. In each list, "*" allows all.
struct CorsPolicy {
  std::vector<std::string> origins = {"*"};
  std::vector<std::string> methods = {"*"};
  std::vector<std::string> headers = {"*"};
  bool allow_credentials = false;

  // The answer to a preflight, or nothing if the request is not one.
  std::optional<Response> preflight(const Request& request) const;

  // What the answer to any other request has to carry.
  Headers response_headers(const Request& request) const;
};

}  // namespace tokenmill::http
