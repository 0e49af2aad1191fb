#include "server/openapi/requests.h"
#include "server/openapi/shared_fields.h"

namespace tokenmill::openapi {
namespace {

Json response_format() {
  const Json named_schema =
      object({{"schema", object()}}, {{"name", text()}, {"strict", boolean()}});
  const Json structure = object({{"begin", text()}, {"schema", object()}, {"end", text()}});
  return either(
      {typed("text"), typed("json_object"), typed("json_schema", {{"json_schema", named_schema}}),
       typed("structural_tag", {{"structures", list(structure)}, {"triggers", list(text())}})});
}

// What chat and completions have beyond the other APIs.
Members choice_fields() {
  const Json stream_options =
      object({}, {{"include_usage", boolean()}, {"continuous_usage_stats", boolean()}});
  return sampling_fields() + Members{{"max_tokens", integer(0)},
                                     {"n", integer(1)},
                                     {"best_of", integer(1)},
                                     {"use_beam_search", boolean()},
                                     {"length_penalty", number()},
                                     {"echo", boolean()},
                                     {"prompt_logprobs", integer(-1)},
                                     {"response_format", response_format()},
                                     {"stream_options", stream_options},
                                     {"return_token_ids", boolean()},
                                     {"return_tokens_as_token_ids", boolean()}};
}

Json tools() {
  const Json function =
      object({{"name", text()}}, {{"description", text()}, {"parameters", object()}});
  return list(typed("function", {{"function", function}}));
}

Members chat_fields() {
  const Json named = typed("function", {{"function", object({{"name", text()}})}});
  return choice_fields() + template_fields() +
         Members{{"max_completion_tokens", integer(1)},
                 {"logprobs", boolean()},
                 {"top_logprobs", integer(-1)},
                 {"tools", tools()},
                 {"tool_choice", either({word({"auto", "none", "required"}), named})},
                 {"parallel_tool_calls", boolean()},
                 {"include_reasoning", boolean()}};
}

// `fields` beside either a chat, or else `input`.
Json text_or_chat(const Member& input, const Members& fields) {
  return either({object({input}, fields),
                 object({{"messages", chat_messages()}}, fields + template_fields())});
}

Members vector_fields() {
  return {{"encoding_format", word({"float", "base64"})},
          {"dimensions", integer(1)},
          {"normalize", boolean()}};
}

Members score_fields() {
  return request_fields() + Members{{"activation", boolean()}, {"use_activation", boolean()}};
}

Json texts() { return either({text(), list(either({text(), object({{"text", text()}})}), 1)}); }

}  // namespace

Json chat() { return object({{"messages", chat_messages()}}, chat_fields()); }

Json chat_batch() { return object({{"messages", list(chat_messages(), 1)}}, chat_fields()); }

Json completion() {
  return object({{"prompt", prompts()}}, choice_fields() + Members{{"logprobs", integer(-1)}});
}

Json tokenization() {
  const Members fields = {
      {"model", text()}, {"add_special_tokens", boolean()}, {"return_token_strs", boolean()}};
  return either({object({{"prompt", text()}}, fields),
                 object({{"messages", chat_messages()}},
                        fields + template_fields() + Members{{"tools", tools()}})});
}

Json detokenization() { return object({{"tokens", token_ids()}}, {{"model", text()}}); }

Json invocation() { return either({chat(), completion(), embedding(), scoring(), reranking()}); }

Json embedding() { return text_or_chat({"input", prompts()}, request_fields() + vector_fields()); }

Json pooling() {
  const Json task = word({"embed", "classify", "token_embed", "token_classify"});
  return text_or_chat({"input", prompts()},
                      score_fields() + vector_fields() + Members{{"task", task}});
}

Json classification() { return text_or_chat({"input", prompts()}, score_fields()); }

Json scoring() {
  const Members fields = score_fields();
  return either({object({{"text_1", texts()}, {"text_2", texts()}}, fields),
                 object({{"queries", texts()}, {"documents", texts()}}, fields),
                 object({{"data_1", texts()}, {"data_2", texts()}}, fields)});
}

Json reranking() {
  return object({{"query", text()}, {"documents", texts()}},
                score_fields() + Members{{"top_n", integer(0)}});
}

Json adapter_load() {
  return object({{"lora_name", text()}, {"lora_path", text()}}, {{"load_inplace", boolean()}});
}

Json adapter_unload() { return object({{"lora_name", text()}}); }

}  // namespace tokenmill::openapi
