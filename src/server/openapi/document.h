#pragma once

#include <span>
#include <string>

#include "engine/options/options.h"
#include "server/route.h"

namespace tokenmill::openapi {

// The routes as an OpenAPI 3.1 document, in JSON.
std::string document(std::span<const Route> routes, const ServerOptions& options);

}  // namespace tokenmill::openapi
