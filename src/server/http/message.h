#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace tokenmill::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;
  std::string path;  // percent-decoded, without the query
  Headers headers;
  std::string body;
  std::string query;      // as it was sent
  std::string parameter;  // what stands in the path for the route's {placeholder}

  // The first header of this name, in any case.
  std::optional<std::string_view> header(std::string_view name) const;

  // Empty if absent. Not decoded.
  std::string_view query_value(std::string_view name) const;
};

// What a request names does not exist: a 404.
class NotFound : public InvalidRequest {
 public:
  using InvalidRequest::InvalidRequest;
};

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
};

Response json_response(std::string body, int status = 200);

// OpenAI's error object, which every route and the transport itself answer with. With no `type`,
// it has the usual one for the status.
Response error_response(int status, std::string_view message, std::string_view field = {},
                        const char* type = nullptr);

// The decoded path of a request target, which may be a whole URL, as proxies send it.
std::string path_of_target(std::string_view target);

}  // namespace tokenmill::http
