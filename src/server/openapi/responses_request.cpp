#include "server/openapi/requests.h"
#include "server/openapi/shared_fields.h"

namespace tokenmill::openapi {
namespace {

Json input_item() {
  const Members words = {{"text", text()}};
  const Json part = either({typed("input_text", words), typed("output_text", words),
                            typed("refusal", {{"refusal", text()}}),
                            typed("input_image", {{"image_url", text()}})});
  const Json content = either({text(), list(part)});
  const Json role = word({"user", "assistant", "system", "developer"});
  const Json status = word({"completed", "in_progress", "incomplete"});
  return either(
      {object({{"role", role}, {"content", content}},
              {{"type", word({"message"})}, {"status", status}}),
       typed("reasoning", {}, {{"content", list(object(words))}, {"summary", list(object(words))}}),
       typed("function_call", {{"call_id", text()}, {"name", text()}, {"arguments", text()}}),
       typed("function_call_output", {{"call_id", text()}, {"output", content}})});
}

}  // namespace

Json response() {
  const Members name = {{"name", text()}};
  const Json tool = typed("function", name, {{"description", text()}, {"parameters", object()}});
  const Json tool_choice = either({word({"auto", "none", "required"}), typed("function", name)});
  const Json format = either(
      {typed("text"), typed("json_object"), typed("json_schema", {{"schema", object()}}, name)});
  return object({{"input", either({text(), list(input_item())})}},
                sampling_fields() + Members{{"instructions", text()},
                                            {"max_output_tokens", integer(1)},
                                            {"tools", list(tool)},
                                            {"tool_choice", tool_choice},
                                            {"parallel_tool_calls", boolean()},
                                            {"text", object({}, {{"format", format}})},
                                            {"reasoning", object({}, {{"effort", text()}})},
                                            {"include", list(text())},
                                            {"top_logprobs", integer(0)},
                                            {"truncation", word({"auto", "disabled"})},
                                            {"previous_response_id", text()},
                                            {"store", boolean()},
                                            {"background", boolean()},
                                            {"metadata", object()},
                                            {"chat_template_kwargs", object()}});
}

}  // namespace tokenmill::openapi
