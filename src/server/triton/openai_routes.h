#pragma once

#include "engine/options/options.h"
#include "server/http/router.h"
#include "server/triton/repository.h"

// `repository` must outlive these routers.
namespace tokenmill::triton {

// The routes of `serve`, each request going to the model that it names.
http::Router openai_routes(Repository& repository, const ServerOptions& options);

// Only /metrics.
http::Router metrics_routes(const Repository& repository);

}  // namespace tokenmill::triton
