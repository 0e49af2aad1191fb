#pragma once

#include "engine/options/options.h"
#include "server/http/router.h"
#include "server/triton/protocol.h"

namespace tokenmill::triton {

// The routes under /v2. `service` must outlive them.
http::Router http_routes(Service& service, const ServerOptions& options);

// For a route that takes any Content-Type, which a browser calls for any page without asking first.
http::Handler for_allowed_origins(const ServerOptions& options, http::Handler handler);

// Turns OpenAI's error object, which the router and the transport answer with, into Triton's.
void reword_error(http::Response& error);

}  // namespace tokenmill::triton
