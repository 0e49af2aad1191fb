#include "server/openai/routes.h"

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "base/strings.h"
#include "server/openai/call.h"

namespace tokenmill::openai {
namespace {

using ExchangePointer = std::shared_ptr<http::Exchange>;

class UnknownModel : public Error {
 public:
  using Error::Error;
};

// Runs `action`, and answers with the error if it throws.
template <class Action>
void answer_errors(http::Exchange& exchange, const Action& action) {
  try {
    action();
  } catch (const MalformedRequest& error) {
    exchange.respond(http::error_response(400, error.what(), error.field(), "Bad Request"));
  } catch (const InvalidRequest& error) {
    exchange.respond(http::error_response(400, error.what(), error.field()));
  } catch (const UnknownModel& error) {
    exchange.respond(http::error_response(404, error.what(), "model"));
  } catch (const QueueFull& error) {
    exchange.add_header("Retry-After", "1");
    exchange.respond(http::error_response(503, error.what()));
  } catch (const EngineUnavailable& error) {
    exchange.respond(http::error_response(503, error.what()));
  } catch (const std::exception& error) {
    log::error("{} failed: {}", exchange.request().path, error.what());
    exchange.respond(http::error_response(500, error.what()));
  }
}

std::string random_hex_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

// Browsers send other types across sites without asking, so any page could otherwise use a server
// on localhost whatever --allowed-origins says.
void require_json_type(const http::Request& request) {
  const std::string_view type = request.header("Content-Type").value_or("");
  if (!http::equal_ignoring_case(trim(type.substr(0, type.find(';'))), "application/json")) {
    throw MalformedRequest("", "The request needs the header 'Content-Type: application/json'.");
  }
}

Json parse_body(const std::string& text, int max_depth) {
  Json body;
  try {
    body = parse_json(text, max_depth);
  } catch (const Error& error) {
    throw MalformedRequest("", "Cannot read the request body: {}", error.what());
  }
  if (!body.is_object()) throw MalformedRequest("", "The request body must be a JSON object.");
  return body;
}

void check_model_name(const ServedModel& model, const Field& field) {
  const auto name = field.value_or<std::string>("");
  if (name.empty() || std::ranges::count(model.names(), name) > 0) return;
  throw UnknownModel("The model `{:.200}` does not exist. This server has `{}`.", name,
                     model.names().front());
}

std::string choose_id(const http::Request& request, const Field& body, std::string fallback) {
  constexpr size_t kMaxIdBytes = 256;
  const Field field = body["request_id"];
  std::string id(request.header("X-Request-Id").value_or(""));
  if (id.empty()) field.read_into(id);
  // It goes into every chunk, and into the log.
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  if (id.size() > kMaxIdBytes || std::ranges::any_of(id, is_control)) {
    throw InvalidRequest(field.path(), "A request id must be printable, and at most {} bytes.",
                         kMaxIdBytes);
  }
  return id.empty() ? std::move(fallback) : std::move(id);
}

// Hands a request over to a worker, which parses it and runs the route.
struct JsonRoute {
  ServedModel& model;
  void (*answer)(const Call&);
  int max_json_depth;
  bool echo_request_id;

  void operator()(const ExchangePointer& exchange) const {
    const http::Request& request = exchange->request();
    const std::string fresh_id = random_hex_id();
    if (echo_request_id) {
      exchange->add_header("X-Request-Id",
                           std::string(request.header("X-Request-Id").value_or(fresh_id)));
    }
    answer_errors(*exchange, [&] {
      require_json_type(request);
      model.prepare(request.body.size(), [*this, exchange, fresh_id, arrival = EngineClock::now()] {
        if (exchange->connected())
          answer_errors(*exchange, [&] { run(exchange, fresh_id, arrival); });
      });
    });
  }

  void run(const ExchangePointer& exchange, const std::string& fresh_id,
           EngineClock::time_point arrival) const {
    http::Request& request = exchange->request();
    const Json json = parse_body(std::exchange(request.body, {}), max_json_depth);
    const Field body(&json);
    check_model_name(model, body["model"]);
    answer({exchange, model, body, choose_id(request, body, fresh_id), arrival});
  }
};

Json model_card(const ServedModel& model, const std::string& name) {
  const std::time_t now = std::time(nullptr);
  const Json permission = {{"id", "modelperm-" + random_hex_id()},
                           {"object", "model_permission"},
                           {"created", now},
                           {"allow_create_engine", false},
                           {"allow_sampling", true},
                           {"allow_logprobs", true},
                           {"allow_search_indices", false},
                           {"allow_view", true},
                           {"allow_fine_tuning", false},
                           {"organization", "*"},
                           {"group", nullptr},
                           {"is_blocking", false}};
  return {{"id", name},
          {"object", "model"},
          {"created", now},
          {"owned_by", "vllm"},  // clients tell a vLLM server, and its extra fields, by this
          {"root", model.source()},
          {"parent", nullptr},
          {"max_model_len", model.config().max_model_len},
          {"permission", Json::array({permission})}};
}

http::Handler fixed_answer(const Json& body) {
  return [response = http::json_response(dump_json(body))](const ExchangePointer& exchange) {
    exchange->respond(response);
  };
}

void add_model_routes(http::Router& router, const ServedModel& model) {
  Json cards = Json::array();
  for (const std::string& name : model.names()) {
    cards.push_back(model_card(model, name));
    router.add("GET", http::route_path("/v1/models/" + name, ""), fixed_answer(cards.back()));
  }
  router.add("GET", "/v1/models", fixed_answer({{"object", "list"}, {"data", cards}}));
}

// These answer on the I/O thread, so that no backlog of work delays them.
void add_probe_routes(http::Router& router, const ServedModel& model) {
  const auto health = [&model](const ExchangePointer& exchange) {
    exchange->respond(
        model.is_available()
            ? http::Response{}
            : http::error_response(503, "The engine has failed or is shutting down."));
  };
  router.add("GET", "/health", health);
  router.add("GET", "/ping", health);
  router.add("POST", "/ping", health);
  router.add("GET", "/version", fixed_answer({{"version", TOKENMILL_VERSION}}));
  router.add("GET", "/metrics", [&model](const ExchangePointer& exchange) {
    exchange->respond({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                       .body = model.render_metrics()});
  });
}

}  // namespace

void add_routes(http::Router& router, ServedModel& model, const ServerOptions& options) {
  const auto add_post = [&](const std::string& path, void (*answer)(const Call&)) {
    router.add("POST", path,
               JsonRoute{model, answer, options.max_json_depth, options.enable_request_id_headers});
  };
  add_post("/v1/chat/completions", create_chat_completion);
  add_post("/v1/completions", create_completion);
  add_post("/tokenize", tokenize);
  add_post("/detokenize", detokenize);
  add_model_routes(router, model);
  add_probe_routes(router, model);
}

}  // namespace tokenmill::openai
