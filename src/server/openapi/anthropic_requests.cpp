#include "server/openapi/requests.h"
#include "server/openapi/shared_fields.h"

namespace tokenmill::openapi {
namespace {

Json text_block() { return typed("text", {{"text", text()}}); }

Json content(const std::vector<Json>& blocks) { return either({text(), list(either(blocks))}); }

Json messages() {
  const Json picture = either({typed("base64", {{"media_type", text()}, {"data", text()}}),
                               typed("url", {{"url", text()}})});
  const Json image = typed("image", {{"source", picture}});
  const Json document = typed("document", {{"source", typed("text", {{"data", text()}})}});
  const Json result =
      typed("tool_result", {{"tool_use_id", text()}},
            {{"content", content({text_block(), image, document})}, {"is_error", boolean()}});
  const Json thinking = typed("thinking", {{"thinking", text()}});
  const Json use = typed("tool_use", {{"id", text()}, {"name", text()}}, {{"input", object()}});
  const auto from = [](const char* role, const std::vector<Json>& blocks) {
    return object({{"role", word({role})}, {"content", content(blocks)}});
  };
  return list(either({from("user", {text_block(), image, document, result}),
                      from("assistant", {text_block(), thinking, typed("redacted_thinking"), use}),
                      from("system", {text_block()})}),
              1);
}

Members prompt_fields() {
  const Json tool =
      object({{"name", text()}, {"input_schema", object()}}, {{"description", text()}});
  const Json choice = object({{"type", word({"auto", "any", "tool", "none"})}},
                             {{"name", text()}, {"disable_parallel_tool_use", boolean()}});
  const Json format = typed("json_schema", {{"schema", object()}});
  return {{"system", content({text_block()})},
          {"tools", list(tool)},
          {"tool_choice", choice},
          {"thinking", object({{"type", word({"enabled", "adaptive", "disabled"})}})},
          {"output_config", object({}, {{"effort", text()}, {"format", format}})},
          {"output_format", format},
          {"chat_template_kwargs", object()}};
}

}  // namespace

Json message() {
  return object({{"messages", messages()}, {"max_tokens", integer(1)}},
                prompt_fields() + sampling_fields() + Members{{"stop_sequences", list(text())}});
}

Json token_count() {
  return object({{"messages", messages()}}, prompt_fields() + Members{{"model", text()}});
}

}  // namespace tokenmill::openapi
