#include "server/routes.h"

#include <utility>
#include <vector>

#include "server/anthropic/messages.h"
#include "server/handlers.h"
#include "server/openai/adapters.h"
#include "server/openai/chat_batch.h"
#include "server/openai/invocations.h"
#include "server/openai/pooling.h"
#include "server/openapi/document.h"
#include "server/openapi/requests.h"
#include "server/responses/routes.h"
#include "server/route.h"
#include "server/status.h"
#include "server/web/page.h"

namespace tokenmill {
namespace {

using enum Route::Reply;
using Routes = std::vector<Route>;

class Table {
 public:
  Table(ServedModel& model, const ServerOptions& options,
        std::shared_ptr<responses::Store> store = nullptr)
      : model_(model), options_(options) {
    if (!options.enable_responses_store) return;
    store_ = store ? std::move(store)
                   : std::make_shared<responses::Store>(options.responses_store_bytes);
  }

  // clang-format off

  Routes generation() const {
    const auto respond = [store = store_](const openai::Call& call) { responses::create(call, store); };
    return {
        post("/v1/chat/completions", "Answer a chat", openai::create_chat_completion, openapi::chat, json_or_events),
        post("/v1/chat/completions/batch", "Answer several chats", openai::create_chat_batch, openapi::chat_batch),
        post("/v1/completions", "Continue a prompt", openai::create_completion, openapi::completion, json_or_events),
        post("/v1/responses", "Create a response", respond, openapi::response, json_or_events),
        post("/v1/messages", "Create a message, as Anthropic's API does", anthropic::create_message, openapi::message, json_or_events),
        post("/v1/messages/count_tokens", "Count a message request's tokens", anthropic::count_tokens, openapi::token_count),
        post("/invocations", "Run the route that the body fits", openai::invoke, openapi::invocation, json_or_events),
        post("/tokenize", "Turn a text or a chat into tokens", openai::tokenize, openapi::tokenization),
        post("/detokenize", "Turn tokens into text", openai::detokenize, openapi::detokenization),
    };
  }

  Routes pooling() const {
    return {
        post("/v1/embeddings", "Embed texts", openai::create_embedding, openapi::embedding),
        post("/pooling", "Return the pooled states", openai::create_pooling, openapi::pooling),
        post("/classify", "Classify texts", openai::classify, openapi::classification),
        post("/score", "Score pairs of texts", openai::score, openapi::scoring),
        post("/v1/score", "Score pairs of texts", openai::score, openapi::scoring),
        post("/rerank", "Rank documents for a query", openai::rerank, openapi::reranking),
        post("/v1/rerank", "Rank documents for a query", openai::rerank, openapi::reranking),
        post("/v2/rerank", "Rank documents for a query", openai::rerank, openapi::reranking),
    };
  }

  Routes probes() const {
    return {
        {"GET", "/health", "Check the engine", about_model(status::health), nullptr, empty},
        {"GET", "/ping", "Check the engine", about_model(status::health), nullptr, empty},
        {"POST", "/ping", "Check the engine", about_model(status::health), nullptr, empty},
        {"GET", "/version", "Show the version", about_model(status::version)},
        {"GET", "/metrics", "Show the metrics", about_model(status::metrics), nullptr, text},
    };
  }

  Routes information() const {
    return {
        {"GET", "/v1/models", "List the models and adapters", about_model(status::list_models)},
        {"GET", "/v1/models/{model}", "Show one model or adapter", about_model(status::show_model)},
        {"GET", "/load", "Count the requests under way", about_model(status::load)},
    };
  }

  Routes stored_responses() const {
    return {
        {"GET", "/v1/responses/{response_id}", "Show a stored response", on_store(responses::retrieve)},
        {"DELETE", "/v1/responses/{response_id}", "Forget a stored response", on_store(responses::erase)},
        {"POST", "/v1/responses/{response_id}/cancel", "Stop a stored response", on_store(responses::cancel)},
    };
  }

  Routes adapters() const {
    return {
        post("/v1/load_lora_adapter", "Load an adapter", openai::load_adapter, openapi::adapter_load, text),
        post("/v1/unload_lora_adapter", "Unload an adapter", openai::unload_adapter, openapi::adapter_unload, text),
    };
  }

  Routes development() const {
    return {
        {"POST", "/reset_prefix_cache", "Empty the prefix cache", status::reset_prefix_cache(model_), nullptr, empty},
        {"GET", "/server_info", "Show the engine's settings", about_model(status::server_info)},
    };
  }

  // clang-format on

 private:
  Route post(std::string path, std::string_view summary,
             std::function<void(const openai::Call&)> answer, Json (*schema)(),
             Route::Reply reply = json) const {
    return {"POST",  std::move(path),
            summary, json_route(model_, options_, std::move(answer)),
            schema,  reply};
  }

  http::Handler about_model(status::Answer answer) const {
    return quick_route(
        [answer, &model = model_](const http::Request& request) { return answer(request, model); });
  }

  http::Handler on_store(http::Response (*answer)(const http::Request&, responses::Store&)) const {
    return quick_route(
        [answer, store = store_](const http::Request& request) { return answer(request, *store); });
  }

  ServedModel& model_;
  ServerOptions options_;
  std::shared_ptr<responses::Store> store_;
};

void add(http::Router& router, const Routes& routes) {
  for (const Route& route : routes) router.add(route.method, route.path, route.handler);
}

http::Handler fixed_answer(http::Response response) {
  return quick_route([response = std::move(response)](const http::Request&) { return response; });
}

void add_unimplemented(http::Router& router) {
  const auto refuse = [&](const char* method, const std::string& path, const char* feature) {
    const std::string message =
        fmt::format("{} is not implemented: tokenmill has no {}.", path, feature);
    router.add(method, path, fixed_answer(http::error_response(501, message)));
  };
  refuse("POST", "/v1/audio/transcriptions", "audio models");
  refuse("POST", "/v1/audio/translations", "audio models");
  refuse("POST", "/sleep", "sleep mode");
  refuse("POST", "/wake_up", "sleep mode");
  refuse("GET", "/is_sleeping", "sleep mode");
}

}  // namespace

http::Router all_routes(ServedModel& model, const ServerOptions& options,
                        std::shared_ptr<responses::Store> store) {
  const Table table(model, options, std::move(store));
  http::Router router;
  Routes open;
  const auto offer = [&](const Routes& routes, bool is_on = true, const char* variable = "") {
    for (const Route& route : routes) {
      if (is_on) {
        open.push_back(route);
        continue;
      }
      const std::string why =
          fmt::format("{} needs a server that was started with {}=1.", route.path, variable);
      router.add(route.method, route.path, fixed_answer(http::error_response(404, why)));
    }
  };
  offer(table.generation());
  offer(table.pooling());
  offer(table.information());
  offer(table.probes());
  offer(table.stored_responses(), options.enable_responses_store,
        "VLLM_ENABLE_RESPONSES_API_STORE");
  offer(table.adapters(), model.options().allow_runtime_lora_updating,
        "VLLM_ALLOW_RUNTIME_LORA_UPDATING");
  offer(table.development(), options.dev_mode, "VLLM_SERVER_DEV_MODE");
  add(router, open);
  add_unimplemented(router);
  if (!options.disable_web_page) web::add_page(router, model);
  if (!options.disable_openapi) {
    router.add("GET", "/openapi.json",
               fixed_answer(http::json_response(openapi::document(open, options))));
  }
  return router;
}

http::Router inference_routes(ServedModel& model, const ServerOptions& options) {
  const Table table(model, options);
  http::Router router;
  add(router, table.generation());
  add(router, table.pooling());
  return router;
}

http::Router probe_routes(ServedModel& model) {
  http::Router router;
  add(router, Table(model, {}).probes());
  return router;
}

}  // namespace tokenmill
