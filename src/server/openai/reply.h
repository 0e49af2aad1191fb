#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "frontend/generation_request.h"
#include "server/openai/call.h"

namespace tokenmill::openai {

// Writes a generation to its client, whole or as events. A route adds the shape of its choices.
class Reply : public GenerationSink {
 public:
  // Starts the generation, and ends it if the client goes away.
  static void start(std::unique_ptr<Reply> reply, ServedModel& model, GenerationRequest request);

  void on_start(const GenerationRequest& request) override;
  void on_deltas(std::vector<ChoiceDelta> deltas) override;
  void on_finish(const Usage& usage) override;
  void on_error(const std::string& message) override;
  void on_refusal(const InvalidRequest& error) override;
  size_t unsent_bytes() const override { return exchange_->unsent_bytes(); }

 protected:
  Reply(const Call& call, const char* whole_object, const char* chunk_object);

  // `choices` are whole, and in order.
  virtual void write_whole(const std::vector<ChoiceDelta>& choices, Json& body) = 0;
  virtual void write_chunks(const ChoiceDelta& delta) = 0;

  // For write_chunks.
  void add_chunk(Json choice, const Usage& usage,
                 const std::vector<TokenId>* prompt_token_ids = nullptr);

  const GenerationRequest& request() const { return *request_; }
  const std::vector<TokenId>& prompt_of(const ChoiceDelta& delta) const;
  bool returns_token_ids() const { return returns_token_ids_; }

 private:
  Json envelope(const char* object) const;
  void end_with(http::Response error);
  void add_event(std::string_view data);

  std::shared_ptr<http::Exchange> exchange_;
  const char* whole_object_;
  const char* chunk_object_;
  bool returns_token_ids_;
  bool usage_at_end_;
  bool usage_in_every_chunk_;
  std::time_t created_ = std::time(nullptr);
  const GenerationRequest* request_ = nullptr;
  std::vector<ChoiceDelta> whole_choices_;
  std::string events_;
};

// JSON has no minus infinity.
double reported_logprob(const ScoredToken& token);

Json finish_reason_json(const ChoiceDelta& delta);
Json stop_reason_json(const ChoiceDelta& delta);

// vLLM's prompt_logprobs: for each position, an object by token id. Null if there are none.
Json prompt_logprobs_json(const std::vector<ScoredPosition>& positions);

}  // namespace tokenmill::openai
