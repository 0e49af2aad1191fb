#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "server/http/exchange.h"

namespace tokenmill {

// One row of the route table. The router and /openapi.json are both made from these.
struct Route {
  enum class Reply : uint8_t { json, json_or_events, text, empty };

  std::string method;
  std::string path;
  std::string_view summary;
  http::Handler handler;
  Json (*request_schema)() = nullptr;  // Null for a route that takes no body.
  Reply reply = Reply::json;
};

}  // namespace tokenmill
