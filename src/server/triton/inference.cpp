#include "server/triton/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "frontend/chat_images.h"
#include "frontend/pooling_reader.h"
#include "frontend/request_bounds.h"
#include "frontend/request_reader.h"
#include "server/handlers.h"
#include "server/triton/inputs.h"
#include "server/triton/parameters.h"
#include "server/triton/replies.h"

namespace tokenmill::triton {
namespace {

constexpr int kDefaultMaxTokens = 16;
constexpr size_t kMaxIdBytes = 1024;

std::string adapter_name(const LoadedModel& model, const Field& lora_name) {
  std::string name = model.adapter_prefix + lora_name.as<std::string>();
  const AdapterRegistry& adapters = model.served().adapters();
  if (adapters.find(name)) return name;
  std::vector<std::string> known;
  for (const NamedAdapter& adapter : adapters.list()) {
    const bool has_prefix = adapter.name.starts_with(model.adapter_prefix);
    if (has_prefix) known.push_back(adapter.name.substr(model.adapter_prefix.size()));
  }
  throw InvalidRequest("lora_name", "The model has no adapter '{:.100}'. {}",
                       lora_name.as<std::string>(),
                       known.empty() ? "Adapters need enable_lora and a multi_lora.json."
                                     : fmt::format("It has: {}.", fmt::join(known, ", ")));
}

void add_base64_images(const ServedModel& model, const std::vector<std::string>& images,
                       Prompt& prompt) {
  Json urls = Json::array();
  for (const std::string& image : images) {
    urls.push_back(image.starts_with("data:") ? image : "data:image/png;base64," + image);
  }
  const Field list(&urls, "image");
  std::vector<Field> fields;
  fields.reserve(list.size());
  for (size_t i = 0; i < list.size(); ++i) fields.push_back(list.item(i));
  check_image_count(model, fields, "image");
  add_images(model, fields, prompt);
}

GenerationRequest read_generation(const LoadedModel& model, const Inputs& inputs) {
  const ServedModel& served = model.served();
  Json parameters = read_sampling_parameters(inputs.parameters, model.max_json_depth);
  parameters.emplace("max_tokens", kDefaultMaxTokens);
  const Field body(&parameters);
  GenerationRequest request = read_generation_request(served, body);
  request.fields.prompt = "text_input";
  request.sampling.prompt_logprobs.reset();  // No output holds them.
  body["logprobs"].read_into(request.sampling.logprobs);
  if (body["lora_name"]) request.model = adapter_name(model, body["lora_name"]);
  if (inputs.repeats_text && request.choices_per_prompt > 1) {
    check_copies(inputs.text.size(), request.choices_per_prompt, "text_input", served.options());
  }
  request.prompts = {tokenize_prompt(served, body, inputs.text, "text_input", true)};
  add_base64_images(served, inputs.images, request.prompts.front());
  truncate_prompts(served, body, request);
  // vLLM's engine, unlike its OpenAI routes, lets a reply end where the context does.
  request.shrinks_max_tokens = true;
  return request;
}

PoolingRequest read_embedding(ServedModel& model, const std::string& text, int max_depth) {
  Json body = parse_body(text, max_depth);
  const Field dimensions = Field(&body)["pooling_params"]["dimensions"];
  if (dimensions.size() > 0) body["dimensions"] = dimensions.item(0).as<int>();
  return read_pooling_request(model, Field(&body), PoolingTask::embed);
}

}  // namespace

void start_inference(LoadedModel& model, InferRequest request, EngineClock::time_point arrival,
                     const std::shared_ptr<Responder>& responder) {
  // It goes into every response.
  if (request.id.size() > kMaxIdBytes) {
    throw InvalidRequest("id", "A request's id may have at most {} bytes.", kMaxIdBytes);
  }
  const std::string log_id = request.id.empty() ? random_hex_id() : dump_json(request.id);
  ReplySettings reply{responder, model.name, request.id};
  Inputs inputs = read_inputs(std::move(request), model.config.unused_inputs);
  reply.outputs = inputs.outputs;
  ServedModel& served = model.served();

  if (inputs.embedding_request) {
    PoolingRequest pooling =
        read_embedding(served, *inputs.embedding_request, model.max_json_depth);
    pooling.id = log_id;
    pooling.arrival = arrival;
    return responder->on_cancel(
        served.pool(std::move(pooling), make_embedding_reply(std::move(reply))));
  }

  GenerationRequest generation = read_generation(model, inputs);
  generation.id = log_id;
  generation.arrival = arrival;
  generation.stream = inputs.stream && responder->takes_stream();
  std::optional<int>& logprobs = generation.sampling.logprobs;
  const bool shows_logprobs = logprobs && inputs.outputs.contains("logprobs");
  if (!logprobs && inputs.outputs.contains("cumulative_logprob")) logprobs = 0;
  auto sink = make_generation_reply(
      std::move(reply), inputs.repeats_text ? std::move(inputs.text) : "", shows_logprobs);
  responder->on_cancel(served.generate(std::move(generation), std::move(sink)));
}

}  // namespace tokenmill::triton
