#include "server/openai/request_fields.h"

#include "base/json.h"

namespace tokenmill::openai {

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

}  // namespace tokenmill::openai
