#include "frontend/chat_decoder.h"

#include <map>
#include <random>
#include <string_view>
#include <utility>
#include <variant>

#include "text/parsers/reply_parser.h"

namespace tokenmill {
namespace {

std::string random_text(std::string_view alphabet, size_t size) {
  std::random_device random;
  std::uniform_int_distribution<size_t> pick(0, alphabet.size() - 1);
  std::string text(size, ' ');
  for (char& letter : text) letter = alphabet[pick(random)];
  return text;
}

std::string make_call_id(bool is_short) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (is_short) return random_text(kDigits, 9);
  return "chatcmpl-tool-" + random_text(kDigits.substr(0, 16), 32);
}

bool is_shown(const ReplyPart& part, const ChatDecoder::Settings& settings) {
  if (part.kind == ReplyPart::Kind::reasoning) return settings.shows_reasoning;
  if (part.kind == ReplyPart::Kind::content) return settings.shows_content;
  return settings.parallel_calls || part.call_index == 0;
}

}  // namespace

struct ChatDecoder::State {
  ReplySyntax syntax;
  Settings settings;
  std::map<int, ReplyParser> parsers;  // by choice
};

ChatDecoder::ChatDecoder(ReplySyntax syntax, Settings settings)
    : state_(std::make_unique<State>(State{std::move(syntax), settings})) {}

ChatDecoder::ChatDecoder(ChatDecoder&&) noexcept = default;
ChatDecoder::~ChatDecoder() = default;

ChatDelta ChatDecoder::decode(const ChoiceDelta& delta) {
  ReplyParser& parser = state_->parsers.try_emplace(delta.index, state_->syntax).first->second;
  const bool has_stopped = delta.finish_reason == FinishReason::stop;
  const bool is_cut = !has_stopped || std::holds_alternative<std::string>(delta.stop_reason);
  ChatDelta result{.parts = delta.finish_reason ? parser.finish(delta.text, is_cut)
                                                : parser.push(delta.text)};
  std::erase_if(result.parts,
                [this](const ReplyPart& part) { return !is_shown(part, state_->settings); });
  for (ReplyPart& part : result.parts) {
    if (part.opens_call()) part.call_id = make_call_id(state_->settings.short_call_ids);
  }
  result.awaits_tool_results = has_stopped && parser.has_calls() && !parser.has_unfinished_call();
  if (delta.finish_reason) state_->parsers.erase(delta.index);
  return result;
}

}  // namespace tokenmill
