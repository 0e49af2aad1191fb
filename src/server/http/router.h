#pragma once

#include <map>
#include <string>

#include "server/http/exchange.h"

namespace tokenmill::http {

// Finds a request's handler by exact path, and answers 404 and 405 itself.
class Router {
 public:
  // A GET route answers HEAD too.
  void add(const std::string& method, const std::string& path, const Handler& handler);

  void dispatch(const std::shared_ptr<Exchange>& exchange) const;

 private:
  std::map<std::string, std::map<std::string, Handler>> handlers_;  // by path, then method
};

// The path as routes spell it: without `root_path`, which a proxy may or may not have removed,
// and without doubled or trailing slashes, which come from joining a base URL carelessly.
std::string route_path(std::string_view path, std::string_view root_path);

}  // namespace tokenmill::http
