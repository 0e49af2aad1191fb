#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "engine/options/options.h"
#include "server/api_keys.h"
#include "server/http/router.h"

namespace tokenmill {

// What every request passes through on the way to its route.
class Gateway {
 public:
  // Once `is_leaving` is set, health checks fail while all else is served. It must outlive this.
  Gateway(const ServerOptions& options, http::Router router, const std::atomic<bool>& is_leaving);

  void operator()(const std::shared_ptr<http::Exchange>& exchange) const;

 private:
  std::string root_;  // "/" for none, and otherwise without a trailing slash
  ApiKeys keys_;
  http::Router router_;
  const std::atomic<bool>& is_leaving_;
};

}  // namespace tokenmill
