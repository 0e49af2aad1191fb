#pragma once

#include "engine/options/options.h"
#include "frontend/served_model.h"
#include "server/http/router.h"
#include "server/responses/store.h"

// The route table. `model` must outlive these routers.
namespace tokenmill {

// Routers that are given one `store` share their stored responses.
http::Router all_routes(ServedModel& model, const ServerOptions& options,
                        std::shared_ptr<responses::Store> store = nullptr);

// Those that take an input and return the model's answer: what a batch file may name.
http::Router inference_routes(ServedModel& model, const ServerOptions& options);

// Health, version and metrics.
http::Router probe_routes(ServedModel& model);

}  // namespace tokenmill
