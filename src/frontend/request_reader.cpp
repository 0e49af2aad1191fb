#include "frontend/request_reader.h"

#include "base/json.h"
#include "frontend/constraint_reader.h"
#include "frontend/context_window.h"
#include "frontend/request_settings.h"

namespace tokenmill {
namespace {

void refuse_if(bool is_used, const Field& field, const char* unless = "") {
  if (is_used) throw InvalidRequest(field.path(), "'{}' is not supported{}.", field.path(), unless);
}

// Whether it holds more than "", [] or {}, which clients send for "none".
bool has_content(const Field& field) {
  return field && !(field.is_string() ? field.as<std::string>().empty() : field.json().empty());
}

// Ignoring any of these would quietly give a different answer from the one asked for.
void refuse_unsupported(const Field& body) {
  for (const char* name :
       {"suffix", "logits_processors", "prompt_embeds", "functions", "audio", "kv_transfer_params",
        "logprob_token_ids", "repetition_detection", "mm_processor_kwargs"}) {
    refuse_if(has_content(body[name]), body[name]);
  }
  for (const char* name : {"web_search_options", "thinking_token_budget"}) {
    refuse_if(static_cast<bool>(body[name]), body[name]);
  }
  for (const std::string& modality : body["modalities"].value_or<std::vector<std::string>>({})) {
    refuse_if(modality != "text", body["modalities"], " beyond 'text'");
  }
}

}  // namespace

GenerationRequest read_generation_request(const ServedModel& model, const Field& body) {
  model.require_generator();
  refuse_unsupported(body);
  GenerationRequest request{.model = model.reply_name(body["model"].value_or<std::string>("")),
                            .sampling = model.default_sampling(),
                            .text = {.tokens_as_ids = model.options().return_tokens_as_token_ids}};
  read_request_settings(body, request);
  request.constraint = read_constraint(body, model.options());
  body["stream"].read_into(request.stream);
  body["priority"].read_into(request.priority);
  body["cache_salt"].read_into(request.cache_salt);
  if (request.stream && request.sampling.prompt_logprobs) {
    refuse_if(request.sampling.prompt_logprobs != 0, body["prompt_logprobs"], " with 'stream'");
    request.sampling.prompt_logprobs.reset();
  }
  return request;
}

Prompt tokenize_prompt(const ServedModel& model, const Field& body, std::string text,
                       const std::string& field, bool adds_special_tokens_by_default) {
  const bool add_special_tokens =
      body["add_special_tokens"].value_or(adds_special_tokens_by_default);
  return {model.encode(text, add_special_tokens, field), std::move(text)};
}

std::vector<Prompt> read_prompts(const ServedModel& model, const Field& field,
                                 const std::function<Prompt(std::string)>& tokenize) {
  const auto read_one = [&](const Field& one) -> Prompt {
    if (one.is_string()) return tokenize(one.as<std::string>());
    if (!one.is_list()) one.refuse("a string or a list of token ids");
    return {.tokens = one.as<std::vector<TokenId>>()};
  };
  const bool is_batch =
      field.is_list() && field.size() > 0 && (field.item(0).is_string() || field.item(0).is_list());
  if (!is_batch) return {read_one(field)};
  model.check_sequence_count(static_cast<int64_t>(field.size()), field.path());
  std::vector<Prompt> prompts;
  prompts.reserve(field.size());
  for (size_t i = 0; i < field.size(); ++i) prompts.push_back(read_one(field.item(i)));
  return prompts;
}

void truncate_prompts(const ServedModel& model, const Field& body, GenerationRequest& request) {
  const auto tokens = body["truncate_prompt_tokens"].optional<int>();
  if (!tokens) return;
  const auto max_tokens =
      request.sampling.max_tokens ? request.sampling.max_tokens : request.default_max_tokens;
  const int kept = tokens_to_keep(*tokens, max_tokens, model.config().max_model_len);
  for (Prompt& prompt : request.prompts) truncate_prompt(prompt, kept);
}

}  // namespace tokenmill
