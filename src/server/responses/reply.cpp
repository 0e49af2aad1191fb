#include "server/responses/reply.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/json.h"
#include "server/block_reply.h"
#include "server/handlers.h"
#include "server/openai/chat_logprobs.h"

namespace tokenmill::responses {
namespace {

using Kind = ReplyPart::Kind;

// How the API spells a kind of block.
struct Spelling {
  const char* id_prefix;
  const char* event_prefix;
};

Spelling spelling_of(Kind kind) {
  if (kind == Kind::content) return {"msg_", "response.output_text"};
  if (kind == Kind::reasoning) return {"rs_", "response.reasoning_text"};
  return {"fc_", "response.function_call_arguments"};
}

Json given_or(const Field& field, const Json& fallback) { return field ? field.json() : fallback; }

class ResponseReply final : public BlockReply {
 public:
  ResponseReply(const openai::Call& call, ChatDecoder decoder, const FieldOrigins& origins,
                Json response, Keeper keeper)
      : BlockReply(call.exchange, std::move(decoder), origins),
        tokenizer_(call.model.prompter().tokenizer()),
        response_(std::move(response)),
        keeper_(std::move(keeper)),
        is_background_(response_["background"]) {}

  void on_start(const GenerationRequest& request) override {
    BlockReply::on_start(request);
    for (const char* type : {"response.created", "response.in_progress"}) {
      add_numbered(type, {{"response", response_}});
    }
    send_events();
    if (is_detached()) exchange().respond(http::json_response(dump_json(response_)));
  }

 private:
  void score(const ScoredPosition& position) override {
    new_logprobs_.push_back(openai::chat_logprobs_json({position}).front());
  }

  void open(const ReplyPart& block) override {
    item_id_ = spelling_of(block.kind).id_prefix + random_hex_id();
    logprobs_ = Json::array();
    add_item_event("response.output_item.added", item_json(block, "in_progress", Json::array()));
    if (block.kind == Kind::tool_call) return;
    add_block_event(block, "response.content_part.added", {{"part", part_json(block)}});
  }

  void grow(const ReplyPart& block, const std::string& text) override {
    Json fields = {{"delta", text}};
    Json logprobs = take_logprobs();
    if (block.kind == Kind::content) fields["logprobs"] = std::move(logprobs);
    add_block_event(block, fmt::format("{}.delta", spelling_of(block.kind).event_prefix),
                    std::move(fields));
  }

  void close(const ReplyPart& block, bool is_cut) override {
    const std::string done = fmt::format("{}.done", spelling_of(block.kind).event_prefix);
    Json content = Json::array();
    if (block.kind == Kind::tool_call) {
      add_block_event(block, done, {{"name", block.name}, {"arguments", block.text}});
    } else {
      content.push_back(part_json(block));
      Json fields = {{"text", block.text}};
      if (block.kind == Kind::content) fields["logprobs"] = logprobs_;
      add_block_event(block, done, std::move(fields));
      add_block_event(block, "response.content_part.done", {{"part", content.front()}});
    }
    // The parsers see text, not tokens.
    if (block.kind == Kind::reasoning) {
      reasoning_tokens_ += std::ssize(tokenizer_.encode(block.text, false));
    }
    Json item = item_json(block, is_cut ? "incomplete" : "completed", std::move(content));
    add_item_event("response.output_item.done", item);
    response_["output"].push_back(std::move(item));
  }

  void end(const Ending& ending, const Usage& usage) override {
    response_["usage"] = usage_json(usage);
    const bool is_whole = ending.reason == FinishReason::stop;
    response_["status"] = is_whole ? "completed" : "incomplete";
    if (is_whole) response_["completed_at"] = std::time(nullptr);
    if (!is_whole) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
    hand_over(std::nullopt);
  }

  void fail(int status, const std::string& message, const std::string& field) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", status < 500 ? "invalid_prompt" : "server_error"},
                          {"message", message}};
    hand_over(http::error_response(status, message, field));
  }

  void hand_over(std::optional<http::Response> failure) {
    if (keeper_) keeper_(response_);
    if (is_detached()) return;
    const std::string status = response_["status"];
    // There is no event for a cancelled response.
    add_numbered("response." + (status == "cancelled" ? "incomplete" : status),
                 {{"response", response_}});
    conclude(status == "failed" ? std::move(*failure) : http::json_response(dump_json(response_)));
  }

  bool is_detached() const { return is_background_ && !is_stream(); }

  // Those of the tokens since the last piece of text, which now belong to this block.
  Json take_logprobs() {
    logprobs_.insert(logprobs_.end(), new_logprobs_.begin(), new_logprobs_.end());
    return std::exchange(new_logprobs_, Json::array());
  }

  Json part_json(const ReplyPart& block) const {
    if (block.kind == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"},
            {"text", block.text},
            {"annotations", Json::array()},
            {"logprobs", logprobs_}};
  }

  Json item_json(const ReplyPart& block, const char* status, Json content) const {
    Json item = {{"id", item_id_}, {"status", status}};
    if (block.kind == Kind::tool_call) {
      item.update({{"type", "function_call"},
                   {"call_id", block.call_id},
                   {"name", block.name},
                   {"arguments", block.text}});
      return item;
    }
    item.update(block.kind == Kind::content
                    ? Json{{"type", "message"}, {"role", "assistant"}}
                    : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"] = std::move(content);
    return item;
  }

  Json usage_json(const Usage& usage) const {
    const int64_t reasoning = std::min(reasoning_tokens_, usage.completion_tokens);
    return {{"input_tokens", usage.prompt_tokens},
            {"input_tokens_details",
             {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
            {"output_tokens", usage.completion_tokens},
            {"output_tokens_details", {{"reasoning_tokens", reasoning}}},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
  }

  void add_numbered(std::string_view type, Json fields) {
    fields["sequence_number"] = sequence_number_++;
    add_event(type, std::move(fields));
  }

  void add_item_event(std::string_view type, Json item) {
    add_numbered(type, {{"output_index", response_["output"].size()}, {"item", std::move(item)}});
  }

  void add_block_event(const ReplyPart& block, std::string_view type, Json fields) {
    fields["item_id"] = item_id_;
    fields["output_index"] = response_["output"].size();
    if (block.kind != Kind::tool_call) fields["content_index"] = 0;
    add_numbered(type, std::move(fields));
  }

  const Tokenizer& tokenizer_;
  Json response_;
  Keeper keeper_;
  bool is_background_;
  int64_t sequence_number_ = 0;
  int64_t reasoning_tokens_ = 0;
  std::string item_id_;
  Json logprobs_;  // Of the open block.
  Json new_logprobs_ = Json::array();
};

}  // namespace

Json describe_response(const openai::Call& call, const GenerationRequest& generation) {
  const Field& body = call.body;
  const auto max_tokens = body["max_output_tokens"].optional<int>();
  const Json* metadata = body["metadata"].object();
  return {{"id", generation.id},
          {"object", "response"},
          {"created_at", std::time(nullptr)},
          {"completed_at", nullptr},
          {"status", "in_progress"},
          {"error", nullptr},
          {"incomplete_details", nullptr},
          {"model", generation.model},
          {"output", Json::array()},
          {"usage", nullptr},
          {"background", body["background"].value_or(false)},
          {"instructions", given_or(body["instructions"], nullptr)},
          {"max_output_tokens", max_tokens ? Json(*max_tokens) : Json()},
          {"metadata", metadata != nullptr ? *metadata : Json::object()},
          {"parallel_tool_calls", body["parallel_tool_calls"].value_or(true)},
          {"previous_response_id", given_or(body["previous_response_id"], nullptr)},
          {"reasoning", given_or(body["reasoning"], nullptr)},
          {"temperature", generation.sampling.temperature},
          {"text", given_or(body["text"], {{"format", {{"type", "text"}}}})},
          {"tool_choice", given_or(body["tool_choice"], "auto")},
          {"tools", given_or(body["tools"], Json::array())},
          {"top_logprobs", generation.sampling.logprobs.value_or(0)},
          {"top_p", generation.sampling.top_p},
          {"truncation", given_or(body["truncation"], "disabled")},
          {"user", given_or(body["user"], nullptr)}};
}

std::unique_ptr<GenerationSink> make_reply(const openai::Call& call, ChatDecoder decoder,
                                           const FieldOrigins& origins, Json response,
                                           Keeper keeper) {
  return std::make_unique<ResponseReply>(call, std::move(decoder), origins, std::move(response),
                                         std::move(keeper));
}

}  // namespace tokenmill::responses
