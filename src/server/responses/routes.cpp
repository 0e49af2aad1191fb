#include "server/responses/routes.h"

#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "server/handlers.h"
#include "server/responses/reply.h"
#include "server/responses/request.h"

namespace tokenmill::responses {
namespace {

// Its depth was checked on the way in, against a limit that may be above the default.
Json parse_stored(const std::string& text) { return parse_json(text, INT32_MAX); }

[[noreturn]] void refuse_without_store(const std::string& field) {
  throw InvalidRequest(
      field, "'{}' needs a server that was started with VLLM_ENABLE_RESPONSES_API_STORE=1.", field);
}

[[noreturn]] void throw_unknown(const std::string& id, const std::string& field) {
  throw http::NotFound(field, "Response with id '{:.100}' not found.", id);
}

std::shared_ptr<const Stored> find(Store& store, const std::string& id, const std::string& field) {
  auto stored = store.find(id);
  if (!stored) throw_unknown(id, field);
  return stored;
}

Json read_history(const Field& previous, Store* store) {
  const auto id = previous.value_or<std::string>("");
  if (id.empty()) return Json::array();
  if (store == nullptr) refuse_without_store(previous.path());
  const auto stored = find(*store, id, previous.path());
  if (stored->items.empty()) {
    throw InvalidRequest(previous.path(), "The response '{}' has not finished yet.", id);
  }
  return parse_stored(stored->items);
}

void mark_cancelled(Json& response) {
  response["status"] = "cancelled";
  response["error"] = nullptr;
}

Keeper keep_in(std::shared_ptr<Store> store, Json history, const Field& body) {
  for (Json& item : input_items(body)) history.push_back(std::move(item));
  return [store = std::move(store), items = std::move(history)](Json& response) mutable {
    const std::string id = response["id"];
    if (store->was_cancelled(id)) mark_cancelled(response);
    for (const Json& item : response["output"]) items.push_back(item);
    store->finish(id, {.response = dump_json(response), .items = dump_json(items)});
  };
}

}  // namespace

void create(const openai::Call& call, const std::shared_ptr<Store>& store) {
  const Field& body = call.body;
  const bool is_stored = body["store"].value_or(true) && store;
  const bool is_background = body["background"].value_or(false);
  if (is_background && !store) refuse_without_store("background");
  if (is_background && !is_stored) throw InvalidRequest("store", "'background' needs 'store'.");

  Json history = read_history(body["previous_response_id"], store.get());
  const TranslatedChat chat = translate(body, history, call.model.config().max_model_len);
  ChatRequest request = chat.read_request(call.model, body["max_output_tokens"]);
  // A stored id is all that guards a conversation, so the client does not get to choose it.
  request.generation.id = "resp_" + (is_stored ? random_hex_id() : call.id);
  request.generation.arrival = call.arrival;
  Json response = describe_response(call, request.generation);
  response["store"] = is_stored;

  const std::string id = request.generation.id;
  auto reply = make_reply(call, std::move(request.decoder), chat.origins(), response,
                          is_stored ? keep_in(store, std::move(history), body) : nullptr);
  ServedModel::Cancel stop;
  const auto start = [&] {
    chat.origins().in_clients_terms(
        [&] { stop = call.model.generate(std::move(request.generation), std::move(reply)); });
    return stop;
  };
  if (is_stored) {
    store->begin(id, dump_json(response), start);
  } else {
    start();
  }
  if (!is_background) call.exchange->on_disconnect(std::move(stop));
}

http::Response retrieve(const http::Request& request, Store& store) {
  if (equal_ignoring_case(request.query_value("stream"), "true")) {
    throw InvalidRequest("stream", "A stored response cannot be streamed again.");
  }
  const auto stored = find(store, request.parameter, "response_id");
  if (!store.was_cancelled(request.parameter)) return http::json_response(stored->response);
  // The engine may not have stopped it yet.
  Json response = parse_stored(stored->response);
  mark_cancelled(response);
  return http::json_response(dump_json(response));
}

http::Response cancel(const http::Request& request, Store& store) {
  const std::string& id = request.parameter;
  store.cancel(id);
  http::Response response = retrieve(request, store);
  if (store.was_cancelled(id)) return response;
  throw InvalidRequest("response_id", "The response '{}' has already finished.", id);
}

http::Response erase(const http::Request& request, Store& store) {
  const std::string& id = request.parameter;
  if (!store.erase(id)) throw_unknown(id, "response_id");
  return http::json_response(dump_json({{"id", id}, {"object", "response"}, {"deleted", true}}));
}

}  // namespace tokenmill::responses
