#include "server/openai/reply.h"

#include <algorithm>
#include <utility>

#include "base/json.h"

namespace tokenmill::openai {
namespace {

constexpr std::string_view kEndOfStream = "[DONE]";

// An object that outgrows its room copies all that it holds, here every choice.
constexpr size_t kMostEnvelopeKeys = 12;

Json usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

Json prompt_position_json(const ScoredPosition& position) {
  Json::object_t by_id;
  const auto add = [&by_id](const ScoredToken& token) {
    by_id.emplace_back(std::to_string(token.score.token), Json{{"logprob", reported_logprob(token)},
                                                               {"rank", token.score.rank},
                                                               {"decoded_token", token.text}});
  };
  add(position.chosen);
  for (const ScoredToken& token : position.top) {
    if (token.score.token != position.chosen.score.token) add(token);
  }
  return by_id;
}

}  // namespace

Reply::Reply(const Call& call, const char* whole_object, const char* chunk_object)
    : exchange_(call.exchange),
      whole_object_(whole_object),
      chunk_object_(chunk_object),
      returns_token_ids_(call.body["return_token_ids"].value_or(false)) {
  const Field options = call.body["stream_options"];
  usage_at_end_ =
      options["include_usage"].value_or(false) || call.model.options().enable_force_include_usage;
  usage_in_every_chunk_ = options["continuous_usage_stats"].value_or(false) && usage_at_end_;
  const bool has_options = options && !std::ranges::all_of(options.json(), &Json::is_null);
  if (has_options && !call.body["stream"].value_or(false)) {
    throw InvalidRequest(options.path(), "'stream_options' needs 'stream' to be true.");
  }
}

void Reply::start(std::unique_ptr<Reply> reply, ServedModel& model, GenerationRequest request) {
  const std::shared_ptr<http::Exchange> exchange = reply->exchange_;
  exchange->on_disconnect(model.generate(std::move(request), std::move(reply)));
}

void Reply::on_start(const GenerationRequest& request) {
  request_ = &request;
  if (request.stream) return exchange_->open_events();
  whole_choices_.resize(request.prompts.size() * request.choices_per_prompt);
}

void Reply::on_deltas(std::vector<ChoiceDelta> deltas) {
  if (!request_->stream) {
    for (ChoiceDelta& choice : deltas) whole_choices_[choice.index] = std::move(choice);
    return;
  }
  for (const ChoiceDelta& delta : deltas) write_chunks(delta);
  exchange_->send(std::exchange(events_, {}));
}

void Reply::on_finish(const Usage& usage) {
  if (!request_->stream) {
    Json body = envelope(whole_object_);
    write_whole(whole_choices_, body);
    body["usage"] = usage_json(usage);
    for (const char* key : {"service_tier", "system_fingerprint", "kv_transfer_params"})
      body[key] = nullptr;
    return exchange_->respond(http::json_response(dump_json(body)));
  }
  if (usage_at_end_) {
    Json chunk = envelope(chunk_object_);
    chunk["usage"] = usage_json(usage);
    add_event(dump_json(chunk));
  }
  add_event(kEndOfStream);
  exchange_->send(std::exchange(events_, {}));
  exchange_->close_events();
}

void Reply::on_error(const std::string& message) { end_with(http::error_response(500, message)); }

void Reply::on_refusal(const InvalidRequest& error) {
  end_with(http::error_response(400, error.what(), error.field()));
}

void Reply::end_with(http::Response error) {
  if (!request_->stream) return exchange_->respond(std::move(error));
  add_event(error.body);
  add_event(kEndOfStream);
  exchange_->send(std::exchange(events_, {}));
  exchange_->close_events();
}

void Reply::add_chunk(Json choice, const Usage& usage,
                      const std::vector<TokenId>* prompt_token_ids) {
  Json chunk = envelope(chunk_object_);
  chunk["choices"].push_back(std::move(choice));
  if (usage_in_every_chunk_) chunk["usage"] = usage_json(usage);
  if (prompt_token_ids != nullptr) chunk["prompt_token_ids"] = *prompt_token_ids;
  add_event(dump_json(chunk));
}

const std::vector<TokenId>& Reply::prompt_of(const ChoiceDelta& delta) const {
  return request_->prompts[delta.index / request_->choices_per_prompt].tokens;
}

Json Reply::envelope(const char* object) const {
  Json body = {{"id", request_->id},
               {"object", object},
               {"created", created_},
               {"model", request_->model},
               {"choices", Json::array()}};
  body.get_ref<Json::object_t&>().reserve(kMostEnvelopeKeys);
  return body;
}

void Reply::add_event(std::string_view data) {
  events_.append("data: ").append(data).append("\n\n");
}

double reported_logprob(const ScoredToken& token) {
  return std::max(token.score.logprob, -9999.0F);
}

Json finish_reason_json(const ChoiceDelta& delta) {
  return delta.finish_reason ? Json(finish_reason_name(*delta.finish_reason)) : Json();
}

Json stop_reason_json(const ChoiceDelta& delta) {
  if (const auto* token = std::get_if<TokenId>(&delta.stop_reason)) return *token;
  if (const auto* text = std::get_if<std::string>(&delta.stop_reason)) return *text;
  return nullptr;
}

Json prompt_logprobs_json(const std::vector<ScoredPosition>& positions) {
  Json list;
  for (const ScoredPosition& position : positions) {
    list.push_back(position.has_score ? prompt_position_json(position) : Json());
  }
  return list;
}

}  // namespace tokenmill::openai
