#include "server/triton/openai_routes.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "server/api_keys.h"
#include "server/handlers.h"
#include "server/status.h"
#include "server/triton/http_inference.h"
#include "server/triton/http_routes.h"

namespace tokenmill::triton {
namespace {

using Handle = Repository::Handle;

constexpr int kParsingThreads = 2;
constexpr size_t kMaxUnreadBytes = size_t{256} << 20;

// OpenAI's requests name no version.
std::vector<Handle> latest_versions(const Repository& repository) {
  std::vector<Handle> latest;
  for (Handle& model : repository.loaded()) {
    if (!latest.empty() && latest.back()->name.name == model->name.name) latest.pop_back();
    latest.push_back(std::move(model));
  }
  return latest;
}

std::string list_names(const std::vector<Handle>& models) {
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const Handle& model : models) names.push_back(fmt::format("`{}`", model->name.name));
  return names.empty() ? "no model" : fmt::to_string(fmt::join(names, ", "));
}

// By the name of its folder, or else by another of its names or one of its adapters'. A reload may
// change the version meanwhile.
Handle choose_model(const Repository& repository, const std::string& name) {
  const std::vector<Handle> models = latest_versions(repository);
  std::vector<Handle> fitting;
  for (const Handle& model : models) {
    if (model->name.name == name) return repository.find({name});
    if (name.empty() || model->served().has_model(name)) fitting.push_back(model);
  }
  if (fitting.size() == 1) return repository.find({fitting.front()->name.name});
  if (fitting.empty()) {
    throw http::NotFound("model", "The model `{:.200}` does not exist. This server has {}.", name,
                         list_names(models));
  }
  if (name.empty()) throw InvalidRequest("model", "'model' must be one of {}.", list_names(models));
  throw InvalidRequest("model", "`{}` is a name in each of {}. See --lora-separator.", name,
                       list_names(fitting));
}

// Finds the name in a body off the I/O thread. The model's own handler then reads all of it.
class Forwarder {
 public:
  Forwarder(const Repository& repository, int max_json_depth)
      : repository_(repository), max_json_depth_(max_json_depth) {}

  void forward(const std::shared_ptr<http::Exchange>& exchange) {
    const http::Request& request = exchange->request();
    // No open route takes a body, and a stranger's is not worth parsing.
    const size_t bytes = needs_key(request.path) ? request.body.size() : 0;
    answer_errors(*exchange, [&] {
      if (bytes == 0) return any_model()->openai_routes.dispatch(exchange);
      workers_.post([this, exchange, ticket = admission_.admit(bytes)] {
        answer_errors(*exchange, [&] { model_for(*exchange)->openai_routes.dispatch(exchange); });
      });
    });
  }

 private:
  Handle any_model() const {
    const std::vector<Handle> models = latest_versions(repository_);
    if (models.empty()) throw EngineUnavailable("No model is loaded.");
    return models.front();
  }

  Handle model_for(http::Exchange& exchange) const {
    const Json body = parse_body(exchange.request().body, max_json_depth_);
    return choose_model(repository_, Field(&body)["model"].value_or<std::string>(""));
  }

  const Repository& repository_;
  int max_json_depth_;
  Admission admission_{kMaxUnreadBytes};
  WorkerPool workers_{"openai", kParsingThreads};
};

http::Response list_models(const Repository& repository) {
  Json cards = Json::array();
  for (const Handle& model : latest_versions(repository)) {
    for (Json& card : status::model_cards(model->served())) cards.push_back(std::move(card));
  }
  return http::json_response(dump_json({{"object", "list"}, {"data", std::move(cards)}}));
}

http::Response count_requests(const Repository& repository) {
  int64_t requests = 0;
  for (const Handle& model : repository.loaded()) requests += model->served().load();
  return http::json_response(dump_json({{"server_load", requests}}));
}

http::Response check_health(const Repository& repository) {
  if (repository.is_ready()) return {};
  return http::error_response(503, "A model has failed to load, or the server is shutting down.");
}

http::Response reset_prefix_caches(const Repository& repository) {
  for (const Handle& model : repository.loaded()) model->served().reset_prefix_cache();
  return {};
}

http::Response show_metrics(const Repository& repository) {
  MetricsPage page;
  for (const Handle& model : repository.loaded()) {
    model->statistics.add_metrics(page, model->name, model->served());
  }
  return status::metrics_response(page.text());
}

// `answer` gives the reply to a success.
Repository::Done answering(const std::shared_ptr<http::Exchange>& exchange,
                           std::function<http::Response()> answer) {
  return [exchange, answer = std::move(answer)](const std::optional<Failure>& failure) {
    if (!failure) return answer_errors(*exchange, [&] { exchange->respond(answer()); });
    exchange->respond(http::error_response(failure_response(*failure).status, failure->message));
  };
}

http::Response show_model(const Repository& repository, const http::Request& request) {
  return status::show_model(request, choose_model(repository, request.parameter)->served());
}

void add_control(http::Router& router, Repository& repository, const ServerOptions& options) {
  const auto load = [&repository](const std::shared_ptr<http::Exchange>& exchange) {
    const auto show = [&repository, exchange] {
      return show_model(repository, exchange->request());
    };
    repository.load(exchange->request().parameter, {}, answering(exchange, show));
  };
  const auto unload = [&repository](const std::shared_ptr<http::Exchange>& exchange) {
    const std::string& name = exchange->request().parameter;
    const auto confirm = [name] {
      return http::json_response(dump_json({{"status", "success"}, {"model", name}}));
    };
    repository.unload(name, answering(exchange, confirm));
  };
  router.add("POST", "/v1/models/{model}/load", for_allowed_origins(options, load));
  router.add("POST", "/v1/models/{model}/unload", for_allowed_origins(options, unload));
}

http::Handler about(const Repository& repository, http::Response (*answer)(const Repository&)) {
  return quick_route([&repository, answer](const http::Request&) { return answer(repository); });
}

}  // namespace

http::Router openai_routes(Repository& repository, const ServerOptions& options) {
  http::Router router = metrics_routes(repository);
  const auto forwarder = std::make_shared<Forwarder>(repository, options.max_json_depth);
  for (const char* method : {"GET", "POST", "DELETE"}) {
    for (const char* path : {"/", "/{route}"}) {
      router.add(method, path, [forwarder](const auto& exchange) { forwarder->forward(exchange); });
    }
  }
  for (const char* path : {"/health", "/health/ready", "/ping"}) {
    router.add("GET", path, about(repository, check_health));
  }
  router.add("POST", "/ping", about(repository, check_health));
  router.add("GET", "/load", about(repository, count_requests));
  router.add("GET", "/v1/models", about(repository, list_models));
  router.add("GET", "/v1/models/{model}", quick_route([&repository](const http::Request& request) {
               return show_model(repository, request);
             }));
  add_control(router, repository, options);
  if (options.dev_mode) {
    router.add("POST", "/reset_prefix_cache", about(repository, reset_prefix_caches));
  }
  return router;
}

http::Router metrics_routes(const Repository& repository) {
  http::Router router;
  router.add("GET", "/metrics", about(repository, show_metrics));
  return router;
}

}  // namespace tokenmill::triton
