#include "server/anthropic/messages.h"

#include <optional>
#include <utility>

#include "base/json.h"
#include "server/anthropic/errors.h"
#include "server/anthropic/request.h"
#include "server/block_reply.h"
#include "server/handlers.h"

namespace tokenmill::anthropic {
namespace {

using Kind = ReplyPart::Kind;

// Unlike OpenAI's count, input_tokens leaves out what came from the cache.
Json usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.completion_tokens}};
}

// Nothing for a call that was cut short or garbled.
std::optional<Json> tool_input(const std::string& arguments) {
  try {
    Json input = parse_json(arguments);
    return input.is_object() ? std::optional(std::move(input)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

Json block_json(const ReplyPart& block) {
  if (block.kind == Kind::content) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Kind::reasoning) {
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
  }
  return {{"type", "tool_use"},
          {"id", block.call_id},
          {"name", block.name},
          {"input", tool_input(block.text).value_or(Json::object())}};
}

Json delta_json(Kind kind, const std::string& text) {
  if (kind == Kind::content) return {{"type", "text_delta"}, {"text", text}};
  if (kind == Kind::reasoning) return {{"type", "thinking_delta"}, {"thinking", text}};
  return {{"type", "input_json_delta"}, {"partial_json", text}};
}

class MessageReply final : public BlockReply {
 public:
  MessageReply(const openai::Call& call, ChatRequest& request, const FieldOrigins& origins)
      : BlockReply(call.exchange, std::move(request.decoder), origins),
        message_{{"id", request.generation.id}, {"type", "message"},
                 {"role", "assistant"},         {"model", request.generation.model},
                 {"content", Json::array()},    {"stop_reason", nullptr},
                 {"stop_sequence", nullptr}} {}

 private:
  // The first event waits for the first token, when the cache's share of the prompt is known.
  void begin(const Usage& usage) override {
    message_["usage"] = usage_json({usage.prompt_tokens, usage.cached_tokens});
    add_event("message_start", {{"message", message_}});
  }

  void open(const ReplyPart& block) override {
    add_event("content_block_start", {{"index", index()}, {"content_block", block_json(block)}});
  }

  void grow(const ReplyPart& block, const std::string& text) override {
    add_delta(delta_json(block.kind, text));
  }

  void close(const ReplyPart& block, bool is_cut) override {
    const bool is_call = block.kind == Kind::tool_call;
    const bool is_usable = is_call && tool_input(block.text).has_value();
    has_usable_call_ = has_usable_call_ || is_usable;
    // As a call it would lose its arguments, and an agent would run it without them.
    const bool is_garbled = is_call && !is_usable && !is_cut;
    Json whole = block_json(is_garbled ? ReplyPart{.text = block.name + " " + block.text} : block);
    if (block.kind == Kind::reasoning) {
      // It proves nothing here, but clients drop thinking that has none.
      whole["signature"] = random_hex_id();
      add_delta({{"type", "signature_delta"}, {"signature", whole["signature"]}});
    }
    add_event("content_block_stop", {{"index", index()}});
    message_["content"].push_back(std::move(whole));
  }

  void end(const Ending& ending, const Usage& usage) override {
    const std::string_view reason = stop_reason(ending);
    const Json stop = {
        {"stop_reason", reason},
        {"stop_sequence", reason == "stop_sequence" ? Json(*ending.stop_string) : Json()}};
    add_event("message_delta", {{"delta", stop}, {"usage", usage_json(usage)}});
    add_event("message_stop", Json::object());
    message_.update(stop);
    message_["usage"] = usage_json(usage);
    conclude(http::json_response(dump_json(message_)));
  }

  const char* stop_reason(const Ending& ending) const {
    if (ending.awaits_tool_results && has_usable_call_) return "tool_use";
    if (ending.reason == FinishReason::length) return "max_tokens";
    return ending.stop_string ? "stop_sequence" : "end_turn";
  }

  void fail(int status, const std::string& message, const std::string& field) override {
    add_event("error", {{"error", error_json(status, message)}});
    conclude(http::error_response(status, message, field));
  }

  void add_delta(Json delta) {
    add_event("content_block_delta", {{"index", index()}, {"delta", std::move(delta)}});
  }

  size_t index() const { return message_["content"].size(); }

  Json message_;
  bool has_usable_call_ = false;
};

// Claude Code compacts its history on these words, and LiteLLM falls back on the first ones.
void require_room(const Prompt& prompt, int max_model_len) {
  if (std::ssize(prompt.tokens) < max_model_len) return;
  throw InvalidRequest("messages",
                       "This model's maximum context length is {} tokens, and the prompt is too "
                       "long: {} tokens > {} maximum.",
                       max_model_len, prompt.tokens.size(), max_model_len - 1);
}

}  // namespace

void create_message(const openai::Call& call) {
  const TranslatedChat chat = translate(call.body);
  ChatRequest request = chat.read_request(call.model, required(call.body["max_tokens"]));
  require_room(request.generation.prompts.front(), call.model.config().max_model_len);
  request.generation.id = "msg_" + call.id;
  request.generation.arrival = call.arrival;
  chat.origins().in_clients_terms([&] {
    auto reply = std::make_unique<MessageReply>(call, request, chat.origins());
    call.exchange->on_disconnect(
        call.model.generate(std::move(request.generation), std::move(reply)));
  });
}

void count_tokens(const openai::Call& call) {
  const Prompt prompt = translate(call.body).read_prompt(call.model);
  call.exchange->respond(http::json_response(dump_json({{"input_tokens", prompt.tokens.size()}})));
}

}  // namespace tokenmill::anthropic
