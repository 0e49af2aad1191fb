#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "frontend/chat_request.h"
#include "server/field_origins.h"

namespace tokenmill {

// A chat message in the making.
struct Turn {
  std::string role;
  std::string origin;  // The path of its source in the client's request.
  std::vector<Json> parts;
  std::string reasoning;
  std::vector<Json> calls;
  std::string tool_call_id;  // Of the call that it answers.

  void add_call(const std::string& id, const std::string& name, const std::string& arguments);
};

Json text_part(std::string text);
Json image_part(std::string url);

// A request of another API, rewritten as a chat completion request.
class TranslatedChat {
 public:
  // Starts with the members of `source` that are not among its API's `own_fields`, so that vLLM's
  // extra fields work in every API. Errors about the prompt as a whole blame `prompt_field`.
  TranslatedChat(const Field& source, std::string prompt_field,
                 std::initializer_list<std::string_view> own_fields);

  // `origin` is the path of a field in the client's request.
  void set(const std::string& key, Json value, const std::string& origin);
  void add_turn(Turn turn);
  void add_tool(const Field& tool, const Field& parameters);

  // Unless the client has set it.
  void default_template_variable(const std::string& name, bool value);

  // `limit` caps the reply, and shrinks to the room that the prompt leaves.
  ChatRequest read_request(ServedModel& model, const Field& limit) const;
  Prompt read_prompt(ServedModel& model) const;

  const FieldOrigins& origins() const { return origins_; }

 private:
  Json body_ = Json::object();
  std::string prompt_field_;
  FieldOrigins origins_;
};

// `field` itself. Throws InvalidRequest if it is absent.
Field required(Field field);

// Throws InvalidRequest: a kind of content, tool or format, such as "document", is not supported.
[[noreturn]] void refuse_type(const Field& holder, std::string_view supported);

}  // namespace tokenmill
