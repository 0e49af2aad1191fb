#pragma once

#include "frontend/served_model.h"
#include "server/http/exchange.h"

// The routes that report on the server.
namespace tokenmill::status {

using Answer = http::Response (*)(const http::Request& request, const ServedModel& model);

// What /v1/models lists: the model's names, and its adapters.
Json model_cards(const ServedModel& model);

http::Response metrics_response(std::string text);

http::Response health(const http::Request& request, const ServedModel& model);
http::Response version(const http::Request& request, const ServedModel& model);
http::Response metrics(const http::Request& request, const ServedModel& model);
http::Response load(const http::Request& request, const ServedModel& model);
http::Response server_info(const http::Request& request, const ServedModel& model);
http::Response list_models(const http::Request& request, const ServedModel& model);
http::Response show_model(const http::Request& request, const ServedModel& model);

// The engine does it before its next step. Answers as health() does.
http::Handler reset_prefix_cache(ServedModel& model);

}  // namespace tokenmill::status
