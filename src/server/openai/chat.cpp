#include <utility>

#include "base/json.h"
#include "frontend/messages.h"
#include "frontend/request_bounds.h"
#include "server/openai/call.h"
#include "server/openai/reply.h"
#include "server/openai/request_fields.h"

namespace tokenmill::openai {
namespace {

Json token_json(const ScoredToken& token) {
  return {{"token", token.text},
          {"logprob", reported_logprob(token)},
          {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
}

class ChatReply final : public Reply {
 public:
  ChatReply(const Call& call, std::string role, std::string echo)
      : Reply(call, "chat.completion", "chat.completion.chunk"),
        role_(std::move(role)),
        echo_(std::move(echo)) {}

 private:
  void write_whole(const std::vector<ChoiceDelta>& choices, Json& body) override {
    for (const ChoiceDelta& choice : choices) {
      const Json message = {{"role", role_},
                            {"content", echo_ + choice.text},
                            {"refusal", nullptr},
                            {"tool_calls", Json::array()},
                            {"reasoning_content", nullptr}};
      body["choices"].push_back(
          {{"index", choice.index},
           {"message", message},
           {"logprobs", logprobs_json(choice)},
           {"finish_reason", finish_reason_json(choice)},
           {"stop_reason", stop_reason_json(choice)},
           {"token_ids", returns_token_ids() ? Json(choice.tokens) : Json()}});
    }
    body["prompt_logprobs"] = prompt_logprobs_json(choices.front().prompt_logprobs);
    body["prompt_token_ids"] = returns_token_ids() ? Json(prompt_of(choices.front())) : Json();
  }

  // The role waits for the first token, because benchmarks time the first chunk.
  void write_chunks(const ChoiceDelta& delta) override {
    if (delta.is_first) {
      Usage usage = delta.usage;
      usage.completion_tokens = 0;
      add_chunk({{"index", delta.index},
                 {"delta", {{"role", role_}, {"content", echo_}}},
                 {"logprobs", nullptr},
                 {"finish_reason", nullptr}},
                usage, returns_token_ids() ? &prompt_of(delta) : nullptr);
    }
    Json choice = {{"index", delta.index},
                   {"delta", {{"content", delta.text}}},
                   {"logprobs", logprobs_json(delta)},
                   {"finish_reason", finish_reason_json(delta)}};
    if (delta.finish_reason) choice["stop_reason"] = stop_reason_json(delta);
    if (returns_token_ids()) choice["token_ids"] = delta.tokens;
    add_chunk(std::move(choice), delta.usage);
  }

  Json logprobs_json(const ChoiceDelta& delta) const {
    if (!request().sampling.logprobs) return nullptr;
    Json content = Json::array();
    for (const ScoredPosition& position : delta.logprobs) {
      Json top = Json::array();
      for (const ScoredToken& token : position.top) top.push_back(token_json(token));
      content.push_back(token_json(position.chosen));
      content.back()["top_logprobs"] = std::move(top);
    }
    return {{"content", std::move(content)}};
  }

  std::string role_;
  std::string echo_;
};

// Tools may be shown to the model, but nothing parses its calls.
void refuse_tool_calls(const Field& body) {
  const Field choice = body["tool_choice"];
  const Json mode = choice ? choice.json() : Json("auto");
  if (mode == "none" || (mode == "auto" && body["tools"].size() == 0)) return;
  throw InvalidRequest(choice.path(),
                       "Tool calls are not supported: with 'tools', 'tool_choice' must be 'none'.");
}

std::optional<int> read_logprob_count(const Field& body) {
  const int count = body["top_logprobs"].value_or(0);
  if (body["logprobs"].value_or(false)) return count;
  if (count == 0) return std::nullopt;
  throw InvalidRequest("top_logprobs", "'top_logprobs' needs 'logprobs' to be true.");
}

std::unique_ptr<Reply> make_reply(const Call& call) {
  const Field& body = call.body;
  const Field last = body["messages"].item(body["messages"].size() - 1);
  const auto last_role = last["role"].as<std::string>();
  const bool opens_turn =
      body["add_generation_prompt"].value_or(!body["continue_final_message"].value_or(false));
  std::string role = opens_turn ? call.model.options().response_role : last_role;
  std::string echo;
  if (body["echo"].value_or(false) && last_role == role) {
    echo = normalize_messages(Json::array({last.json()}), {})[0]["content"];
    check_copies(echo.size(), body["n"].value_or(1), "echo");
  }
  return std::make_unique<ChatReply>(call, std::move(role), std::move(echo));
}

}  // namespace

void create_chat_completion(const Call& call) {
  const Field& body = call.body;
  refuse_tool_calls(body);
  GenerationRequest request = read_generation_request(call);
  request.id.insert(0, "chatcmpl-");
  request.fields = {.prompt = "messages", .logprobs = "top_logprobs"};
  if (const Field newer = body["max_completion_tokens"]) {
    request.sampling.max_tokens = newer.as<int>();
    request.fields.max_tokens = newer.path();
  }
  request.sampling.logprobs = read_logprob_count(body);
  std::string text = render_chat(call);
  if (text.empty()) {
    throw InvalidRequest("messages", "The chat template turned 'messages' into an empty prompt.");
  }
  request.prompts.push_back(tokenize_prompt(call, std::move(text), "messages", false));
  truncate_prompts(call, request);
  Reply::start(make_reply(call), call.model, std::move(request));
}

}  // namespace tokenmill::openai
