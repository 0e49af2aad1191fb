#include "server/openai/request_fields.h"

#include <algorithm>
#include <map>

#include "base/json.h"
#include "base/strings.h"
#include "frontend/context_window.h"

namespace tokenmill::openai {
namespace {

void refuse_if(bool is_used, const Field& field, const char* unless = "") {
  if (is_used) throw InvalidRequest(field.path(), "'{}' is not supported{}.", field.path(), unless);
}

// Whether it holds more than "", [] or {}, which clients send for "none".
bool has_content(const Field& field) {
  return field && !(field.is_string() ? field.as<std::string>().empty() : field.json().empty());
}

void refuse_structured_output(const Field& body) {
  // An empty schema still asks for JSON.
  for (const char* name :
       {"guided_json", "guided_regex", "guided_choice", "guided_grammar", "structural_tag"}) {
    refuse_if(static_cast<bool>(body[name]), body[name]);
  }
  const Field outputs = body["structured_outputs"];
  for (const char* kind : {"json", "regex", "choice", "grammar", "structural_tag"}) {
    refuse_if(static_cast<bool>(outputs[kind]), outputs);
  }
  refuse_if(outputs["json_object"].value_or(false), outputs);
  const Field format = body["response_format"];
  refuse_if(format["type"].value_or<std::string>("text") != "text", format,
            " unless its type is 'text'");
}

// Ignoring any of these would quietly give a different answer from the one asked for.
void refuse_unsupported(const Field& body) {
  refuse_structured_output(body);
  for (const char* name : {"bad_words", "suffix", "logits_processors", "prompt_embeds", "functions",
                           "audio", "kv_transfer_params"}) {
    refuse_if(has_content(body[name]), body[name]);
  }
  refuse_if(body["use_beam_search"].value_or(false), body["use_beam_search"]);
  const int best_of = body["best_of"].value_or(1);
  refuse_if(best_of != 1 && best_of != body["n"].value_or(1), body["best_of"],
            " unless it equals 'n'");
  for (const std::string& modality : body["modalities"].value_or<std::vector<std::string>>({})) {
    refuse_if(modality != "text", body["modalities"], " beyond 'text'");
  }
}

// Keys such as "7" and "07" name one token, and the last wins.
std::vector<LogitBias> read_logit_bias(const Field& field) {
  if (!field) return {};
  std::map<TokenId, double> by_token;
  for (const auto& [key, value] : field.object()->items()) {
    const auto token = parse_number<TokenId>(trim(key));
    if (!token) {
      throw InvalidRequest(field.path(), "A key of 'logit_bias' must be a token id, got '{:.40}'.",
                           key);
    }
    by_token[*token] = Field(&value, field.path()).value_or(0.0);
  }
  std::vector<LogitBias> biases;
  biases.reserve(by_token.size());
  for (const auto& [token, bias] : by_token) {
    biases.push_back({token, static_cast<float>(std::clamp(bias, -100.0, 100.0))});
  }
  return biases;
}

void read_sampling(const Field& body, SamplingParams& sampling) {
  body["temperature"].read_into(sampling.temperature);
  body["top_p"].read_into(sampling.top_p);
  body["top_k"].read_into(sampling.top_k);
  body["min_p"].read_into(sampling.min_p);
  body["presence_penalty"].read_into(sampling.presence_penalty);
  body["frequency_penalty"].read_into(sampling.frequency_penalty);
  body["repetition_penalty"].read_into(sampling.repetition_penalty);
  body["seed"].read_into(sampling.seed);
  body["max_tokens"].read_into(sampling.max_tokens);
  body["min_tokens"].read_into(sampling.min_tokens);
  body["ignore_eos"].read_into(sampling.ignore_eos);
  body["stop_token_ids"].read_into(sampling.stop_token_ids);
  body["allowed_token_ids"].read_into(sampling.allowed_token_ids);
  body["prompt_logprobs"].read_into(sampling.prompt_logprobs);
  sampling.logit_bias = read_logit_bias(body["logit_bias"]);
}

void read_text_options(const Field& body, TextOptions& text) {
  body["stop"].read_into(text.stop);
  body["include_stop_str_in_output"].read_into(text.include_stop_str_in_output);
  body["skip_special_tokens"].read_into(text.skip_special_tokens);
  body["return_tokens_as_token_ids"].read_into(text.tokens_as_ids);
}

}  // namespace

GenerationRequest read_generation_request(const Call& call) {
  const Field& body = call.body;
  refuse_unsupported(body);
  GenerationRequest request{
      .id = call.id,
      .arrival = call.arrival,
      .sampling = call.model.default_sampling(),
      .text = {.tokens_as_ids = call.model.options().return_tokens_as_token_ids}};
  read_sampling(body, request.sampling);
  read_text_options(body, request.text);
  body["n"].read_into(request.choices_per_prompt);
  body["stream"].read_into(request.stream);
  body["priority"].read_into(request.priority);
  body["cache_salt"].read_into(request.cache_salt);
  if (request.stream && request.sampling.prompt_logprobs) {
    refuse_if(request.sampling.prompt_logprobs != 0, body["prompt_logprobs"], " with 'stream'");
    request.sampling.prompt_logprobs.reset();
  }
  return request;
}

std::string render_chat(const Call& call) {
  const Field& body = call.body;
  const Field tools = body["tools"];
  const Field variables = body["chat_template_kwargs"];
  Json template_variables = variables ? *variables.object() : Json::object();
  if (const Field effort = body["reasoning_effort"]; effort && !variables["reasoning_effort"]) {
    template_variables["reasoning_effort"] = effort.as<std::string>();
  }
  const bool continues = body["continue_final_message"].value_or(false);
  return call.model.prompter().render(
      {.messages = body["messages"].json(),
       .tools = tools.size() > 0 ? tools.list_of_objects() : nullptr,
       .documents = body["documents"].list_of_objects(),
       .template_variables = &template_variables,
       .chat_template = body["chat_template"].optional<std::string>(),
       .add_generation_prompt = body["add_generation_prompt"].value_or(!continues),
       .continue_final_message = continues});
}

Prompt tokenize_prompt(const Call& call, std::string text, const std::string& field,
                       bool adds_special_tokens_by_default) {
  const bool add_special_tokens =
      call.body["add_special_tokens"].value_or(adds_special_tokens_by_default);
  return {call.model.encode(text, add_special_tokens, field), std::move(text)};
}

void truncate_prompts(const Call& call, GenerationRequest& request) {
  const auto tokens = call.body["truncate_prompt_tokens"].optional<int>();
  if (!tokens) return;
  const auto max_tokens =
      request.sampling.max_tokens ? request.sampling.max_tokens : request.default_max_tokens;
  for (Prompt& prompt : request.prompts) {
    truncate_prompt(prompt, *tokens, max_tokens, call.model.config().max_model_len);
  }
}

}  // namespace tokenmill::openai
