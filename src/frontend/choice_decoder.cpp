#include "frontend/choice_decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tokenmill {
namespace {

size_t count_characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// The text of each token of a prompt. One that the tokenizer put before the text, as BOS, has none.
std::vector<std::string> split_prompt(const Tokenizer& tokenizer, const Prompt& prompt) {
  Detokenizer detokenizer(tokenizer, {}, /*skip_special_tokens=*/false);
  std::vector<std::string> pieces;
  bool before_text = prompt.text.has_value();
  for (const TokenId token : prompt.tokens) {
    before_text = before_text && tokenizer.is_special(token) &&
                  !prompt.text->starts_with(tokenizer.token_text(token));
    pieces.push_back(before_text ? "" : detokenizer.push(token));
  }
  pieces.back() += detokenizer.finish();
  return pieces;
}

}  // namespace

ChoiceDecoder::ChoiceDecoder(const Tokenizer& tokenizer, const GenerationRequest& request,
                             int index)
    : tokenizer_(tokenizer),
      request_(request),
      prompt_(request.prompts[index / request.choices_per_prompt]),
      detokenizer_(tokenizer, prompt_.tokens, request.text.skip_special_tokens,
                   request.text.kept_special_tokens),
      stop_matcher_(request.text.stop, request.text.include_stop_str_in_output),
      pending_{.index = index,
               .is_first = true,
               .usage = {.prompt_tokens = std::ssize(prompt_.tokens)}} {}

void ChoiceDecoder::add(const RequestUpdate& update) {
  if (!std::exchange(started_, true)) add_prompt(update);
  for (size_t i = 0; i < update.tokens.size() && !stop_matcher_.matched(); ++i) {
    if (i < update.likelihoods.size()) likelihood_ += update.likelihoods[i];
    add_token(update.tokens[i], i < update.logprobs.size() ? &update.logprobs[i] : nullptr,
              i + 1 == update.tokens.size() ? update.finish_reason : std::nullopt);
  }
  if (stop_matcher_.matched()) return finish(FinishReason::stop);
  if (!update.finish_reason) return;
  show(detokenizer_.finish(), /*may_stop=*/false);
  pending_.text += stop_matcher_.finish();
  if (update.stop_token) pending_.stop_reason = *update.stop_token;
  finish(*update.finish_reason);
}

ChoiceDelta ChoiceDecoder::take_pending() {
  return std::exchange(pending_, {.index = pending_.index, .usage = pending_.usage});
}

void ChoiceDecoder::add_prompt(const RequestUpdate& update) {
  pending_.usage.cached_tokens = update.cached_tokens;
  const bool is_scored = request_.sampling.prompt_logprobs &&
                         update.prompt_logprobs.size() + 1 == prompt_.tokens.size();
  if (!is_scored && !request_.text.echo) return;

  std::vector<std::string> pieces = split_prompt(tokenizer_, prompt_);
  std::string decoded;
  size_t offset = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    decoded += pieces[i];
    const size_t start = std::exchange(offset, offset + count_characters(pieces[i]));
    if (!is_scored) continue;
    const PositionLogprobs unscored{.chosen = {.token = prompt_.tokens[0]}};
    pending_.prompt_logprobs.push_back(
        describe(i == 0 ? unscored : update.prompt_logprobs[i - 1], std::move(pieces[i]), start));
    pending_.prompt_logprobs.back().has_score = i > 0;
  }
  if (!request_.text.echo) return;
  pending_.text = prompt_.text.value_or(decoded);
  characters_ = count_characters(pending_.text);
}

void ChoiceDecoder::add_token(TokenId token, const PositionLogprobs* logprobs,
                              std::optional<FinishReason> ending) {
  const bool is_shown = ending != FinishReason::stop || request_.text.include_stop_str_in_output;
  std::string piece = is_shown ? detokenizer_.push(token) : "";
  if (ending == FinishReason::length) piece += detokenizer_.finish();
  pending_.tokens.push_back(token);
  ++pending_.usage.completion_tokens;
  if (logprobs != nullptr) {
    pending_.logprobs.push_back(
        describe(*logprobs, is_shown ? piece : tokenizer_.token_text(token), characters_));
  }
  show(piece, pending_.usage.completion_tokens > request_.sampling.min_tokens);
}

void ChoiceDecoder::show(std::string_view piece, bool may_stop) {
  characters_ += count_characters(piece);
  pending_.text += stop_matcher_.push(piece, may_stop);
}

void ChoiceDecoder::finish(FinishReason reason) {
  if (stop_matcher_.matched()) pending_.stop_reason = *stop_matcher_.matched();
  pending_.finish_reason = reason;
  finished_ = true;
}

// The chosen token is named by the text that it completes, so that the names join to the reply.
ScoredPosition ChoiceDecoder::describe(const PositionLogprobs& logprobs, std::string text,
                                       size_t offset) const {
  const TokenId chosen = logprobs.chosen.token;
  if (text.empty() && tokenizer_.is_special(chosen)) text = tokenizer_.token_text(chosen);
  const auto name = [&](TokenId token) {
    if (request_.text.tokens_as_ids) return fmt::format("token_id:{}", token);
    return token == chosen ? text : tokenizer_.token_text(token);
  };
  const auto describe_token = [&](const TokenLogprob& score) {
    return ScoredToken{score, name(score.token), tokenizer_.token_bytes(score.token)};
  };
  ScoredPosition position{.chosen = describe_token(logprobs.chosen), .text_offset = offset};
  position.top.reserve(logprobs.top.size());
  for (const TokenLogprob& score : logprobs.top) position.top.push_back(describe_token(score));
  return position;
}

}  // namespace tokenmill
