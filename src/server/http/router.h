#pragma once

#include <map>
#include <string>

#include "server/http/exchange.h"

namespace tokenmill::http {

// Finds a request's handler by its path, and answers 404 and 405 itself.
class Router {
 public:
  // A GET route answers HEAD too. `path` may hold one {placeholder}, which stands for any text,
  // slashes included. Of the paths that fit, the one with the most fixed text wins.
  void add(const std::string& method, const std::string& path, const Handler& handler);

  void dispatch(const std::shared_ptr<Exchange>& exchange) const;

 private:
  using Methods = std::map<std::string, Handler>;

  // Null if no path fits. Sets the request's parameter.
  const Methods* find(Request& request) const;

  std::map<std::string, Methods> handlers_;  // by path
};

// The path as routes spell it: without `root_path`, which a proxy may or may not have removed,
// and without doubled or trailing slashes, which come from joining a base URL carelessly.
std::string route_path(std::string_view path, std::string_view root_path);

}  // namespace tokenmill::http
