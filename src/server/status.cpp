#include "server/status.h"

#include <fmt/format.h>

#include <ctime>
#include <vector>

#include "base/json.h"
#include "server/handlers.h"
#include "server/http/router.h"

namespace tokenmill::status {
namespace {

http::Response answer(const Json& body) { return http::json_response(dump_json(body)); }

Json model_card(const ServedModel& model, const std::string& name, const std::string& root,
                const Json& parent) {
  static const std::time_t kCreated = std::time(nullptr);
  static const std::string kPermissionId = "modelperm-" + random_hex_id();
  const Json permission = {{"id", kPermissionId},
                           {"object", "model_permission"},
                           {"created", kCreated},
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
          {"created", kCreated},
          {"owned_by", "vllm"},  // clients tell a vLLM server, and its extra fields, by this
          {"root", root},
          {"parent", parent},
          {"max_model_len", model.config().max_model_len},
          {"permission", Json::array({permission})}};
}

// Under the names of the flags, and resolved against the model and the machine.
Json settings(const ServedModel& model) {
  const EngineConfig& config = model.config();
  const SchedulerConfig& scheduler = config.scheduler;
  return {{"model", model.source()},
          {"served_model_name", model.names()},
          {"runner", config.pooling ? "pooling" : "generate"},
          {"max_model_len", config.max_model_len},
          {"max_num_seqs", scheduler.max_sequences},
          {"max_num_batched_tokens", scheduler.max_step_rows},
          {"block_size", scheduler.page_tokens},
          {"num_gpu_blocks", scheduler.pages},
          {"enable_prefix_caching", scheduler.prefix_caching},
          {"scheduling_policy", scheduler.by_priority ? "priority" : "fcfs"},
          {"num_speculative_tokens", config.speculation.max_tokens},
          {"max_logprobs", config.max_logprobs},
          {"tool_call_parser", model.options().tool_call_parser},
          {"reasoning_parser", model.options().reasoning_parser}};
}

}  // namespace

Json model_cards(const ServedModel& model) {
  Json cards = Json::array();
  for (const std::string& name : model.names()) {
    cards.push_back(model_card(model, name, model.source(), nullptr));
  }
  for (const NamedAdapter& adapter : model.adapters().list()) {
    cards.push_back(model_card(model, adapter.name, adapter.path, adapter.parent));
  }
  return cards;
}

http::Response metrics_response(std::string text) {
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = std::move(text)};
}

http::Response health(const http::Request&, const ServedModel& model) {
  if (model.is_available()) return {};
  return http::error_response(503, "The engine has failed or is shutting down.");
}

http::Response version(const http::Request&, const ServedModel&) {
  return answer({{"version", TOKENMILL_VERSION}});
}

http::Response metrics(const http::Request&, const ServedModel& model) {
  return metrics_response(model.render_metrics());
}

http::Response load(const http::Request&, const ServedModel& model) {
  return answer({{"server_load", model.load()}});
}

http::Response server_info(const http::Request& request, const ServedModel& model) {
  const Json all = settings(model);
  if (request.query_value("config_format") == "json") return answer({{"vllm_config", all}});
  std::vector<std::string> pairs;
  for (const auto& [name, value] : all.items()) {
    pairs.push_back(fmt::format("{}={}", name, dump_json(value)));
  }
  return answer({{"vllm_config", fmt::to_string(fmt::join(pairs, ", "))}});
}

http::Response list_models(const http::Request&, const ServedModel& model) {
  return answer({{"object", "list"}, {"data", model_cards(model)}});
}

http::Response show_model(const http::Request& request, const ServedModel& model) {
  for (const Json& card : model_cards(model)) {
    // A name may be a folder, and the request's path has had its slashes tidied.
    const std::string path = http::route_path(card["id"].get<std::string>(), "");
    if (path == "/" + request.parameter) return answer(card);
  }
  throw_unknown_model(model, request.parameter);
}

http::Handler reset_prefix_cache(ServedModel& model) {
  return quick_route([&model](const http::Request& request) {
    model.reset_prefix_cache();
    return health(request, model);
  });
}

}  // namespace tokenmill::status
