#include "server/block_reply.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/json.h"

namespace tokenmill {

BlockReply::BlockReply(std::shared_ptr<http::Exchange> exchange, ChatDecoder decoder,
                       FieldOrigins origins)
    : exchange_(std::move(exchange)), decoder_(std::move(decoder)), origins_(std::move(origins)) {}

void BlockReply::on_start(const GenerationRequest& request) {
  is_stream_ = request.stream;
  if (is_stream_) exchange_->open_events();
}

void BlockReply::on_deltas(std::vector<ChoiceDelta> deltas) {
  for (ChoiceDelta& delta : deltas) {
    if (delta.is_first) begin(delta.usage);
    std::ranges::move(delta.logprobs, std::back_inserter(scores_));
    add_text(delta.text);
    if (!delta.finish_reason) continue;
    const bool awaits =
        decode({.finish_reason = delta.finish_reason, .stop_reason = delta.stop_reason});
    ending_ = {.reason = *delta.finish_reason, .awaits_tool_results = awaits};
    if (const auto* text = std::get_if<std::string>(&delta.stop_reason)) {
      ending_.stop_string = *text;
    }
  }
  send_events();
}

void BlockReply::on_finish(const Usage& usage) {
  if (block_) close(*block_, ending_.reason != FinishReason::stop);
  if (ending_.reason == FinishReason::abort) return fail(503, "The request was aborted.", "");
  end(ending_, usage);
}

void BlockReply::on_refusal(const InvalidRequest& error) {
  const InvalidRequest theirs = origins_.reworded(error);
  fail(400, theirs.what(), theirs.field());
}

// With logprobs it goes a token at a time, so that each reaches the same block however the text
// was cut into deltas.
void BlockReply::add_text(std::string_view text) {
  const auto is_inside_character = [](unsigned char byte) { return (byte & 0xC0) == 0x80; };
  const auto token_begins = [&] {
    return !scores_.empty() && scores_.front().text_offset <= characters_;
  };
  while (!text.empty()) {
    for (; token_begins(); scores_.pop_front()) score(scores_.front());
    size_t size = 0;
    for (; size < text.size() && (is_inside_character(text[size]) || !token_begins()); ++size) {
      if (!is_inside_character(text[size])) ++characters_;
    }
    decode({.text = std::string(text.substr(0, size))});
    text.remove_prefix(size);
  }
}

bool BlockReply::decode(const ChoiceDelta& piece) {
  ChatDelta chat = decoder_.decode(piece);
  for (ReplyPart& part : chat.parts) add_part(std::move(part));
  return chat.awaits_tool_results;
}

void BlockReply::add_part(ReplyPart part) {
  const std::string text = std::exchange(part.text, {});
  if (!block_ || block_->kind != part.kind || part.opens_call()) {
    if (block_) close(*block_, false);
    block_ = std::move(part);
    open(*block_);
  }
  if (text.empty()) return;
  block_->text += text;
  grow(*block_, text);
}

void BlockReply::add_event(std::string_view type, Json fields) {
  if (!is_stream_) return;
  Json event = {{"type", type}};
  for (auto& [key, value] : fields.items()) event[key] = std::move(value);
  events_ += fmt::format("event: {}\ndata: {}\n\n", type, dump_json(event));
}

void BlockReply::send_events() {
  if (!events_.empty()) exchange_->send(std::exchange(events_, {}));
}

void BlockReply::conclude(http::Response whole) {
  if (!is_stream_) return exchange_->respond(std::move(whole));
  send_events();
  exchange_->close_events();
}

}  // namespace tokenmill
