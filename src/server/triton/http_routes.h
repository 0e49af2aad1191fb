#pragma once

#include "engine/options/options.h"
#include "server/http/router.h"
#include "server/triton/protocol.h"

namespace tokenmill::triton {

// The routes under /v2. `service` must outlive them.
http::Router http_routes(Service& service, const ServerOptions& options);

// Turns OpenAI's error object, which the router and the transport answer with, into Triton's.
void reword_error(http::Response& error);

}  // namespace tokenmill::triton
