#include "server/triton/http_routes.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "server/handlers.h"
#include "server/triton/http_inference.h"

namespace tokenmill::triton {
namespace {

using enum Query::Kind;
using ExchangePointer = std::shared_ptr<http::Exchange>;

// These bodies are read on the I/O thread.
constexpr size_t kMaxQueryBytes = size_t{1} << 20;

// From NAME, or NAME/versions/VERSION.
ModelName model_in(const http::Request& request) {
  constexpr std::string_view kVersions = "/versions/";
  const std::string& text = request.parameter;
  const size_t at = text.find(kVersions);
  if (at == text.npos) return {text};
  return {text.substr(0, at), text.substr(at + kVersions.size())};
}

Query read_query(Query::Kind kind, const http::Request& request, int max_depth) {
  Query query{.kind = kind, .model = model_in(request)};
  if (request.method != "POST" || request.body.empty()) return query;
  query.brings_files = kind == load && request.body.size() > kMaxQueryBytes;
  if (request.body.size() > kMaxQueryBytes) return query;
  const Json json = parse_body(request.body, max_depth);
  const Field body(&json);
  query.only_ready = body["ready"].value_or(false);
  if (const Field parameters = body["parameters"]; parameters && kind == load) {
    parameters["config"].read_into(query.config);
    for (const auto& member : parameters.json().items()) {
      query.brings_files |= member.key().starts_with("file:");
    }
  }
  return query;
}

http::Response write_answer(Query::Kind kind, const Answer& answer) {
  if (answer.failure) return failure_response(*answer.failure);
  const Json json = parse_json(answer.json);
  if (kind == server_ready || kind == model_ready) return {.status = json["ready"] ? 200 : 400};
  if (kind == server_live || kind == load || kind == unload) return {};
  const bool is_wrapped = kind == model_config || kind == index;
  return http::json_response(is_wrapped ? dump_json(json.front()) : answer.json);
}

class Table {
 public:
  Table(Service& service, const ServerOptions& options)
      : service_(service), options_(std::make_shared<ServerOptions>(options)) {}

  void query(const char* method, const char* path, Query::Kind kind) {
    add(method, path,
        [&service = service_, kind, depth = options_->max_json_depth](const ExchangePointer& call) {
          answer_errors(*call, [&] {
            service.ask(
                read_query(kind, call->request(), depth),
                [call, kind](const Answer& answer) { call->respond(write_answer(kind, answer)); });
          });
        });
  }

  void inference(const char* path, InferenceRoute route) {
    add("POST", path,
        [&service = service_, route, options = options_](const ExchangePointer& call) {
          serve_inference(route, model_in(call->request()), call, service, *options);
        });
  }

  void unsupported(const char* path, const char* feature) {
    const Failure failure{Failure::Code::unsupported, fmt::format("{} is not supported.", feature)};
    for (const char* method : {"GET", "POST"}) {
      add(method, path,
          [failure](const ExchangePointer& call) { call->respond(failure_response(failure)); });
    }
  }

  http::Router take() { return std::move(router_); }

 private:
  void add(const char* method, const char* path, http::Handler handler) {
    router_.add(method, path, for_allowed_origins(*options_, std::move(handler)));
  }

  Service& service_;
  std::shared_ptr<const ServerOptions> options_;
  http::Router router_;
};

}  // namespace

http::Router http_routes(Service& service, const ServerOptions& options) {
  Table table(service, options);
  table.query("GET", "/v2", server_metadata);
  table.query("GET", "/v2/health/live", server_live);
  table.query("GET", "/v2/health/ready", server_ready);
  table.query("GET", "/v2/models/stats", model_statistics);
  table.query("GET", "/v2/models/{model}", model_metadata);
  table.query("GET", "/v2/models/{model}/ready", model_ready);
  table.query("GET", "/v2/models/{model}/config", model_config);
  table.query("GET", "/v2/models/{model}/stats", model_statistics);
  table.query("POST", "/v2/repository/index", index);
  table.query("POST", "/v2/repository/models/{model}/load", load);
  table.query("POST", "/v2/repository/models/{model}/unload", unload);
  table.inference("/v2/models/{model}/generate", InferenceRoute::generate);
  table.inference("/v2/models/{model}/generate_stream", InferenceRoute::generate_stream);
  table.inference("/v2/models/{model}/infer", InferenceRoute::infer);
  table.unsupported("/v2/logging", "Changing the log's settings");
  table.unsupported("/v2/trace/setting", "Tracing");
  table.unsupported("/v2/models/{model}/trace/setting", "Tracing");
  table.unsupported("/v2/systemsharedmemory/{rest}", "Shared memory");
  table.unsupported("/v2/cudasharedmemory/{rest}", "Shared memory");
  return table.take();
}

http::Handler for_allowed_origins(const ServerOptions& options, http::Handler handler) {
  return [allowed = options.allowed_origins,
          handler = std::move(handler)](const ExchangePointer& call) {
    const auto origin = call->request().header("Origin");
    const auto fits = [&](const std::string& entry) {
      return entry == "*" || equal_ignoring_case(entry, *origin);
    };
    if (!origin || std::ranges::any_of(allowed, fits)) return handler(call);
    call->respond(http::error_response(403, "--allowed-origins lacks this origin."));
  };
}

void reword_error(http::Response& error) {
  const Json body = Json::parse(error.body, nullptr, /*allow_exceptions=*/false);
  const Json::json_pointer message("/error/message");
  if (body.contains(message)) error.body = dump_json({{"error", body[message]}});
}

}  // namespace tokenmill::triton
