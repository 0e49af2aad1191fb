#include "server/openapi/shared_fields.h"

namespace tokenmill::openapi {
namespace {

Members constraint_fields() {
  const Json schema = either({object(), text()});
  const Json outputs = object({}, {{"json", schema},
                                   {"regex", text()},
                                   {"choice", list(text(), 1)},
                                   {"grammar", text()},
                                   {"json_object", boolean()},
                                   {"structural_tag", schema},
                                   {"whitespace_pattern", text()},
                                   {"disable_any_whitespace", boolean()},
                                   {"disable_additional_properties", boolean()}});
  return {
      {"structured_outputs", outputs},      {"guided_json", schema},    {"guided_regex", text()},
      {"guided_choice", list(text(), 1)},   {"guided_grammar", text()}, {"structural_tag", schema},
      {"guided_whitespace_pattern", text()}};
}

Json above_zero(Json schema) {
  schema["exclusiveMinimum"] = 0;
  return schema;
}

}  // namespace

Members request_fields() {
  return {{"model", text()},
          {"request_id", text()},
          {"priority", integer()},
          {"cache_salt", text()},
          {"add_special_tokens", boolean()},
          {"truncate_prompt_tokens", integer(-1)}};
}

Members sampling_fields() {
  Json logit_bias = object();
  logit_bias["propertyNames"]["pattern"] = "^[0-9]+$";
  logit_bias["additionalProperties"] = number();
  return request_fields() + constraint_fields() +
         Members{{"stream", boolean()},
                 {"temperature", number(0)},
                 {"top_p", above_zero(number({}, 1))},
                 {"top_k", integer(-1)},
                 {"min_p", number(0, 1)},
                 {"presence_penalty", number(-2, 2)},
                 {"frequency_penalty", number(-2, 2)},
                 {"repetition_penalty", above_zero(number())},
                 {"seed", integer()},
                 {"stop", either({text(), list(text())})},
                 {"stop_token_ids", token_ids()},
                 {"include_stop_str_in_output", boolean()},
                 {"min_tokens", integer(0)},
                 {"ignore_eos", boolean()},
                 {"logit_bias", logit_bias},
                 {"allowed_token_ids", token_ids(1)},
                 {"bad_words", list(text())},
                 {"skip_special_tokens", boolean()}};
}

Members template_fields() {
  return {{"add_generation_prompt", boolean()},
          {"continue_final_message", boolean()},
          {"chat_template", text()},
          {"chat_template_kwargs", object()},
          {"documents", list(object())},
          {"reasoning_effort", text()}};
}

Json chat_messages() {
  const Json part =
      either({typed("text", {{"text", text()}}), typed("refusal", {{"refusal", text()}}),
              typed("image_url", {{"image_url", object({{"url", text()}})}})});
  const Json function = object({{"name", text()}}, {{"arguments", text()}});
  const Json call =
      object({{"function", function}}, {{"id", text()}, {"type", word({"function"})}});
  const Json role = word({"system", "developer", "user", "assistant", "tool"});
  return list(object({{"role", role}}, {{"content", either({text(), list(part)})},
                                        {"name", text()},
                                        {"reasoning", text()},
                                        {"reasoning_content", text()},
                                        {"tool_calls", list(call)},
                                        {"tool_call_id", text()}}),
              1);
}

Json token_ids(int least) { return list(integer(0), least); }

Json prompts() { return either({text(), list(text(), 1), token_ids(1), list(token_ids(1), 1)}); }

}  // namespace tokenmill::openapi
