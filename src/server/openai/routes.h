#pragma once

#include "engine/options/options.h"
#include "frontend/served_model.h"
#include "server/http/router.h"

namespace tokenmill::openai {

// OpenAI's routes, and those that vLLM serves beside them.
void add_routes(http::Router& router, ServedModel& model, const ServerOptions& options);

}  // namespace tokenmill::openai
