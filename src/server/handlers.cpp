#include "server/handlers.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/log.h"
#include "base/strings.h"

namespace tokenmill {
namespace {

// Browsers send other types across sites without asking, so any page could otherwise use a server
// on localhost whatever --allowed-origins says.
void require_json_type(const http::Request& request) {
  const std::string_view type = request.header("Content-Type").value_or("");
  if (!equal_ignoring_case(trim(type.substr(0, type.find(';'))), "application/json")) {
    throw MalformedRequest("", "The request needs the header 'Content-Type: application/json'.");
  }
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

struct JsonRoute {
  ServedModel& model;
  std::function<void(const openai::Call&)> answer;
  int max_json_depth;
  bool echo_request_id;

  void operator()(const std::shared_ptr<http::Exchange>& exchange) const {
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

  void run(const std::shared_ptr<http::Exchange>& exchange, const std::string& fresh_id,
           EngineClock::time_point arrival) const {
    http::Request& request = exchange->request();
    const Json json = parse_body(std::exchange(request.body, {}), max_json_depth);
    const Field body(&json);
    if (const auto name = body["model"].value_or<std::string>("");
        !name.empty() && !model.has_model(name)) {
      throw_unknown_model(model, name);
    }
    answer({exchange, model, body, choose_id(request, body, fresh_id), arrival});
  }
};

}  // namespace

std::string random_hex_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

Json parse_body(std::string_view text, int max_depth) {
  Json body;
  try {
    body = parse_json(text, max_depth);
  } catch (const Error& error) {
    throw MalformedRequest("", "Cannot read the request body: {}", error.what());
  }
  if (!body.is_object()) throw MalformedRequest("", "The request body must be a JSON object.");
  return body;
}

void throw_unknown_model(const ServedModel& model, const std::string& name) {
  throw http::NotFound("model", "The model `{:.200}` does not exist. This server has `{}`.", name,
                       model.names().front());
}

void answer_errors(http::Exchange& exchange, const std::function<void()>& action) {
  try {
    action();
  } catch (const MalformedRequest& error) {
    exchange.respond(http::error_response(400, error.what(), error.field(), "Bad Request"));
  } catch (const http::NotFound& error) {
    exchange.respond(http::error_response(404, error.what(), error.field()));
  } catch (const InvalidRequest& error) {
    exchange.respond(http::error_response(400, error.what(), error.field()));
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

http::Handler quick_route(std::function<http::Response(const http::Request&)> answer) {
  return [answer = std::move(answer)](const std::shared_ptr<http::Exchange>& exchange) {
    answer_errors(*exchange, [&] { exchange->respond(answer(exchange->request())); });
  };
}

http::Handler json_route(ServedModel& model, const ServerOptions& options,
                         std::function<void(const openai::Call&)> answer) {
  return JsonRoute{model, std::move(answer), options.max_json_depth,
                   options.enable_request_id_headers};
}

}  // namespace tokenmill
