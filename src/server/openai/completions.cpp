#include <unordered_set>
#include <utility>

#include "base/json.h"
#include "frontend/request_reader.h"
#include "server/openai/call.h"
#include "server/openai/reply.h"

namespace tokenmill::openai {
namespace {

constexpr int kDefaultMaxTokens = 16;

// The chosen token, then the best `count`. Of tokens with the same text, the first stays.
Json top_logprobs_json(const ScoredPosition& position, size_t count) {
  Json::object_t by_text;
  std::unordered_set<std::string_view> seen;
  const auto add = [&](const ScoredToken& token) {
    if (seen.insert(token.text).second) by_text.emplace_back(token.text, reported_logprob(token));
  };
  add(position.chosen);
  for (size_t i = 0; i < std::min(count, position.top.size()); ++i) add(position.top[i]);
  return by_text;
}

class CompletionReply final : public Reply {
 public:
  explicit CompletionReply(const Call& call)
      : Reply(call, "text_completion", "text_completion"),
        returns_prompt_logprobs_(call.body["prompt_logprobs"]) {}

 private:
  void write_whole(const std::vector<ChoiceDelta>& choices, Json& body) override {
    for (const ChoiceDelta& choice : choices) {
      Json json = choice_json(choice);
      json["prompt_logprobs"] =
          returns_prompt_logprobs_ ? prompt_logprobs_json(choice.prompt_logprobs) : Json();
      body["choices"].push_back(std::move(json));
    }
  }

  void write_chunks(const ChoiceDelta& delta) override {
    add_chunk(choice_json(delta), delta.usage);
  }

  Json choice_json(const ChoiceDelta& delta) const {
    const bool ids = returns_token_ids();
    return {{"index", delta.index},
            {"text", delta.text},
            {"logprobs", logprobs_json(delta)},
            {"finish_reason", finish_reason_json(delta)},
            {"stop_reason", stop_reason_json(delta)},
            {"token_ids", ids ? Json(delta.tokens) : Json()},
            {"prompt_token_ids", ids && delta.is_first ? Json(prompt_of(delta)) : Json()}};
  }

  Json logprobs_json(const ChoiceDelta& delta) const {
    if (!request().sampling.logprobs) return nullptr;
    const auto count = static_cast<size_t>(*request().sampling.logprobs);  // -1 becomes all
    Json::array_t offsets, scores, tokens, tops;
    const auto add = [&](const std::vector<ScoredPosition>& positions) {
      for (const ScoredPosition& position : positions) {
        offsets.emplace_back(position.text_offset);
        tokens.emplace_back(position.chosen.text);
        scores.push_back(position.has_score ? Json(reported_logprob(position.chosen)) : Json());
        tops.push_back(position.has_score ? top_logprobs_json(position, count) : Json());
      }
    };
    if (request().text.echo) add(delta.prompt_logprobs);
    add(delta.logprobs);
    return {{"text_offset", std::move(offsets)},
            {"token_logprobs", std::move(scores)},
            {"tokens", std::move(tokens)},
            {"top_logprobs", std::move(tops)}};
  }

  bool returns_prompt_logprobs_;
};

}  // namespace

void create_completion(const Call& call) {
  GenerationRequest request = read_generation_request(call.model, call.body);
  SamplingParams& sampling = request.sampling;
  request.id = "cmpl-" + call.id;
  request.arrival = call.arrival;
  request.default_max_tokens = kDefaultMaxTokens;
  call.body["echo"].read_into(request.text.echo);
  call.body["logprobs"].read_into(sampling.logprobs);
  if (request.text.echo && !sampling.prompt_logprobs) sampling.prompt_logprobs = sampling.logprobs;
  request.prompts = read_prompts(call.model, call.body["prompt"], [&](std::string text) {
    return tokenize_prompt(call.model, call.body, std::move(text), "prompt", true);
  });
  truncate_prompts(call.model, call.body, request);
  Reply::start(std::make_unique<CompletionReply>(call), call.model, std::move(request));
}

}  // namespace tokenmill::openai
