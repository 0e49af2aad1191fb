#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "frontend/chat_decoder.h"
#include "frontend/generation_request.h"
#include "server/field_origins.h"
#include "server/http/exchange.h"

namespace tokenmill {

// Writes one chat choice for an API whose reply is a row of blocks, each of which is opened, grows
// and is closed. Whole replies and streams go through the same calls.
class BlockReply : public GenerationSink {
 public:
  void on_start(const GenerationRequest& request) override;
  void on_deltas(std::vector<ChoiceDelta> deltas) override;
  void on_finish(const Usage& usage) override;
  void on_error(const std::string& message) override { fail(500, message, ""); }
  void on_refusal(const InvalidRequest& error) override;
  size_t unsent_bytes() const override { return exchange_->unsent_bytes(); }

 protected:
  struct Ending {
    FinishReason reason = FinishReason::stop;
    std::optional<std::string> stop_string;
    bool awaits_tool_results = false;
  };

  BlockReply(std::shared_ptr<http::Exchange> exchange, ChatDecoder decoder, FieldOrigins origins);

  // Before any block, when the prompt has been computed.
  virtual void begin(const Usage& /*usage*/) {}
  // A token's logprobs, if they were asked for, before any text of that token.
  virtual void score(const ScoredPosition& /*position*/) {}

  // `block` holds its text so far, none when it opens.
  virtual void open(const ReplyPart& block) = 0;
  virtual void grow(const ReplyPart& block, const std::string& text) = 0;
  virtual void close(const ReplyPart& block, bool is_cut) = 0;

  // One of these comes last. An abort is a failure, since neither API has a reason for it.
  virtual void end(const Ending& ending, const Usage& usage) = 0;
  virtual void fail(int status, const std::string& message, const std::string& field) = 0;

  // Queues a server-sent event with this type and the members of `fields`, if this is a stream.
  void add_event(std::string_view type, Json fields);
  void send_events();

  // Ends the stream, or else responds with `whole`.
  void conclude(http::Response whole);

  bool is_stream() const { return is_stream_; }
  http::Exchange& exchange() const { return *exchange_; }

 private:
  void add_text(std::string_view text);
  // Whether the reply awaits tool results.
  bool decode(const ChoiceDelta& piece);
  void add_part(ReplyPart part);

  std::shared_ptr<http::Exchange> exchange_;
  ChatDecoder decoder_;
  FieldOrigins origins_;
  bool is_stream_ = false;
  std::deque<ScoredPosition> scores_;  // Of tokens whose text has yet to be decoded.
  size_t characters_ = 0;
  std::optional<ReplyPart> block_;
  Ending ending_;
  std::string events_;
};

}  // namespace tokenmill
