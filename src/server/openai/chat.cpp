#include <utility>

#include "base/json.h"
#include "frontend/chat_request.h"
#include "frontend/chat_tools.h"
#include "frontend/messages.h"
#include "frontend/request_bounds.h"
#include "server/openai/call.h"
#include "server/openai/chat_logprobs.h"
#include "server/openai/reply.h"

namespace tokenmill::openai {
namespace {

using Kind = ReplyPart::Kind;

Json call_json(const ReplyPart& part, const std::string& arguments) {
  return {{"id", part.call_id},
          {"type", "function"},
          {"function", {{"name", part.name}, {"arguments", arguments}}}};
}

Json call_delta(int index, Json call) {
  call["index"] = index;
  return {{"tool_calls", Json::array({std::move(call)})}};
}

// A call's name comes first, and then its arguments. vLLM has had two names for reasoning.
std::vector<Json> delta_objects(const std::vector<ReplyPart>& parts) {
  std::vector<Json> deltas;
  for (const ReplyPart& part : parts) {
    if (part.opens_call()) deltas.push_back(call_delta(part.call_index, call_json(part, "")));
    if (part.kind == Kind::content) {
      deltas.push_back({{"content", part.text}});
    } else if (part.kind == Kind::reasoning) {
      deltas.push_back({{"reasoning_content", part.text}, {"reasoning", part.text}});
    } else if (!part.text.empty()) {
      deltas.push_back(call_delta(part.call_index, {{"function", {{"arguments", part.text}}}}));
    }
  }
  return deltas;
}

class ChatReply final : public Reply {
 public:
  ChatReply(const Call& call, ChatDecoder decoder)
      : Reply(call, "chat.completion", "chat.completion.chunk"),
        decoder_(std::move(decoder)),
        tool_choice_(read_chat_tools(call.body).choice) {
    const Field& body = call.body;
    const Field last = body["messages"].item(body["messages"].size() - 1);
    const auto last_role = last["role"].as<std::string>();
    const bool opens_turn =
        body["add_generation_prompt"].value_or(!body["continue_final_message"].value_or(false));
    role_ = opens_turn ? call.model.options().response_role : last_role;
    if (body["echo"].value_or(false) && last_role == role_) {
      echo_ = text_of_message(last);
      check_copies(echo_.size(), body["n"].value_or(1), "echo", call.model.options());
    }
  }

 private:
  void write_whole(const std::vector<ChoiceDelta>& choices, Json& body) override {
    for (const ChoiceDelta& choice : choices) {
      const ChatDelta decoded = decoder_.decode(choice);
      body["choices"].push_back(
          {{"index", choice.index},
           {"message", message_json(decoded.parts)},
           {"logprobs", logprobs_json(choice)},
           {"finish_reason", ending_json(choice, decoded)},
           {"stop_reason", stop_reason_json(choice)},
           {"token_ids", returns_token_ids() ? Json(choice.tokens) : Json()}});
    }
    body["prompt_logprobs"] = prompt_logprobs_json(choices.front().prompt_logprobs);
    body["prompt_token_ids"] = returns_token_ids() ? Json(prompt_of(choices.front())) : Json();
  }

  Json message_json(const std::vector<ReplyPart>& parts) const {
    std::string content = echo_;
    Json reasoning;
    Json calls = Json::array();
    for (const ReplyPart& part : parts) {
      if (part.kind == Kind::content) content += part.text;
      if (part.kind == Kind::reasoning) reasoning = part.text;
      if (part.kind == Kind::tool_call) calls.push_back(call_json(part, part.text));
    }
    const bool is_null = content.empty() && !parts.empty() && !ChatTools::forces(tool_choice_);
    return {{"role", role_},
            {"content", is_null ? Json() : Json(std::move(content))},
            {"refusal", nullptr},
            {"tool_calls", std::move(calls)},
            {"reasoning_content", reasoning},
            {"reasoning", reasoning}};
  }

  // Logprobs, token ids and the ending ride on the last of a delta's chunks.
  void write_chunks(const ChoiceDelta& delta) override {
    if (delta.is_first) write_role(delta);
    const ChatDelta decoded = decoder_.decode(delta);
    std::vector<Json> objects = delta_objects(decoded.parts);
    if (objects.empty()) {
      const bool carries_more =
          delta.finish_reason || request().sampling.logprobs || returns_token_ids();
      if (!delta.text.empty() && !carries_more) return;  // a parser is holding it back
      objects.push_back({{"content", ""}});
    }
    for (size_t i = 0; i + 1 < objects.size(); ++i) {
      add_chunk(bare_choice(delta, std::move(objects[i])), delta.usage);
    }
    Json choice = bare_choice(delta, std::move(objects.back()));
    choice["logprobs"] = logprobs_json(delta);
    choice["finish_reason"] = ending_json(delta, decoded);
    if (delta.finish_reason) choice["stop_reason"] = stop_reason_json(delta);
    if (returns_token_ids()) choice["token_ids"] = delta.tokens;
    add_chunk(std::move(choice), delta.usage);
  }

  // The role waits for the first token, because benchmarks time the first chunk.
  void write_role(const ChoiceDelta& delta) {
    Usage usage = delta.usage;
    usage.completion_tokens = 0;
    add_chunk(bare_choice(delta, {{"role", role_}, {"content", echo_}}), usage,
              returns_token_ids() ? &prompt_of(delta) : nullptr);
  }

  static Json bare_choice(const ChoiceDelta& delta, Json object) {
    return {{"index", delta.index},
            {"delta", std::move(object)},
            {"logprobs", nullptr},
            {"finish_reason", nullptr}};
  }

  // OpenAI and vLLM end a call that the client named with "stop".
  Json ending_json(const ChoiceDelta& delta, const ChatDelta& decoded) const {
    const bool chose_tools =
        decoded.awaits_tool_results && tool_choice_ != ChatTools::Choice::named;
    return chose_tools ? Json("tool_calls") : finish_reason_json(delta);
  }

  Json logprobs_json(const ChoiceDelta& delta) const {
    if (!request().sampling.logprobs) return nullptr;
    return {{"content", chat_logprobs_json(delta.logprobs)}};
  }

  ChatDecoder decoder_;
  ChatTools::Choice tool_choice_;
  std::string role_;
  std::string echo_;
};

}  // namespace

void create_chat_completion(const Call& call) {
  ChatRequest chat = read_chat_request(call.model, call.body);
  chat.generation.id = "chatcmpl-" + call.id;
  chat.generation.arrival = call.arrival;
  Reply::start(std::make_unique<ChatReply>(call, std::move(chat.decoder)), call.model,
               std::move(chat.generation));
}

}  // namespace tokenmill::openai
