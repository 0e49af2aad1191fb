#include "server/block_reply.h"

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
  for (const ChoiceDelta& delta : deltas) {
    preview(delta);
    ChatDelta chat = decoder_.decode(delta);
    for (ReplyPart& part : chat.parts) add_part(std::move(part));
    if (!delta.finish_reason) continue;
    ending_ = {.reason = *delta.finish_reason, .awaits_tool_results = chat.awaits_tool_results};
    if (const auto* text = std::get_if<std::string>(&delta.stop_reason))
      ending_.stop_string = *text;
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
