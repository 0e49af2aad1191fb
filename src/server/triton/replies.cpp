#include "server/triton/replies.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/json.h"
#include "server/openai/reply.h"
#include "server/triton/tensors.h"

namespace tokenmill::triton {
namespace {

// Triton's backend sends it as a scalar, whatever the metadata says.
Tensor input_token_count(int64_t tokens) {
  Tensor tensor = make_output("num_input_tokens", std::vector{static_cast<uint32_t>(tokens)});
  tensor.shape.clear();
  return tensor;
}

class GenerationReply final : public GenerationSink {
 public:
  GenerationReply(ReplySettings settings, std::string prefix, bool shows_logprobs)
      : settings_(std::move(settings)),
        prefix_(std::move(prefix)),
        shows_logprobs_(shows_logprobs) {}

  void on_start(const GenerationRequest& request) override {
    choices_.resize(request.choices_per_prompt, {.text = prefix_});
    prompt_tokens_ = std::ssize(request.prompts.front().tokens);
    is_streamed_ = request.stream;
  }

  void on_deltas(std::vector<ChoiceDelta> deltas) override {
    for (ChoiceDelta& delta : deltas) {
      if (choices_[delta.index].tokens > 0) send(false);  // Clients time a stream by its messages.
      add(delta);
    }
    const auto is_open = [](const Choice& choice) { return !choice.finish_reason; };
    if (is_streamed_ && std::ranges::any_of(choices_, is_open)) send(false);
  }

  void on_finish(const Usage& /*usage*/) override {
    if (std::ranges::count(choices_, FinishReason::abort, &Choice::finish_reason) == 0) {
      return send(true);
    }
    settings_.responder->fail({Failure::Code::unavailable, "The request was cancelled."});
  }

  void on_error(const std::string& message) override {
    settings_.responder->fail({Failure::Code::internal, message});
  }

  void on_refusal(const InvalidRequest& error) override {
    settings_.responder->fail({Failure::Code::invalid, error.what()});
  }

  size_t unsent_bytes() const override { return settings_.responder->unsent_bytes(); }

 private:
  struct Choice {
    // Since the last response.
    std::string text;
    uint32_t tokens = 0;
    std::vector<ScoredPosition> logprobs;

    double cumulative_logprob = 0;
    std::optional<FinishReason> finish_reason;
  };

  void add(ChoiceDelta& delta) {
    Choice& choice = choices_[delta.index];
    choice.text += delta.text;
    choice.tokens += delta.tokens.size();
    choice.finish_reason = delta.finish_reason;
    for (ScoredPosition& position : delta.logprobs) {
      choice.cumulative_logprob += openai::reported_logprob(position.chosen);
      if (shows_logprobs_) choice.logprobs.push_back(std::move(position));
    }
  }

  template <class Read>
  void add_output(InferResponse& response, const std::string& name, const Read& read) {
    if (!settings_.outputs.contains(name)) return;
    std::vector<decltype(read(choices_.front()))> elements;
    std::ranges::transform(choices_, std::back_inserter(elements), read);
    response.outputs.push_back(make_output(name, elements));
  }

  void send(bool is_final) {
    InferResponse response{.model = settings_.model, .id = settings_.id, .is_final = is_final};
    add_output(response, "text_output", [](const Choice& each) { return each.text; });
    add_output(response, "finish_reason", [](const Choice& each) {
      return std::string(each.finish_reason ? finish_reason_name(*each.finish_reason) : "None");
    });
    add_output(response, "cumulative_logprob",
               [](const Choice& each) { return static_cast<float>(each.cumulative_logprob); });
    add_output(response, "logprobs", [this](const Choice& each) {
      if (shows_logprobs_ && each.logprobs.empty()) return std::string("[]");
      return dump_json(openai::prompt_logprobs_json(each.logprobs));
    });
    if (settings_.outputs.contains("num_input_tokens")) {
      response.outputs.push_back(input_token_count(prompt_tokens_));
    }
    add_output(response, "num_output_tokens", [](const Choice& each) { return each.tokens; });
    for (Choice& each : choices_) {
      each = {.cumulative_logprob = each.cumulative_logprob, .finish_reason = each.finish_reason};
    }
    settings_.responder->send(response);
  }

  ReplySettings settings_;
  std::string prefix_;
  bool shows_logprobs_;
  bool is_streamed_ = false;
  int64_t prompt_tokens_ = 0;
  std::vector<Choice> choices_;
};

class EmbeddingReply final : public PoolingSink {
 public:
  explicit EmbeddingReply(ReplySettings settings) : settings_(std::move(settings)) {}

  void on_finish(const PoolingRequest& /*request*/, const PoolingResult& result) override {
    std::vector<std::string> vectors;
    vectors.reserve(result.outputs.size());
    for (const std::vector<float>& values : result.outputs) {
      vectors.push_back(fmt::format("[{}]", fmt::join(values, ",")));
    }
    InferResponse response{
        settings_.model,
        settings_.id,
        {make_output("text_output", vectors), input_token_count(result.prompt_tokens),
         make_output("num_output_tokens", std::vector<uint32_t>(vectors.size()))}};
    std::erase_if(response.outputs,
                  [&](const Tensor& output) { return !settings_.outputs.contains(output.name); });
    settings_.responder->send(response);
  }

  void on_error(const std::string& message) override {
    settings_.responder->fail({Failure::Code::internal, message});
  }

 private:
  ReplySettings settings_;
};

}  // namespace

std::unique_ptr<GenerationSink> make_generation_reply(ReplySettings settings, std::string prefix,
                                                      bool shows_logprobs) {
  return std::make_unique<GenerationReply>(std::move(settings), std::move(prefix), shows_logprobs);
}

std::unique_ptr<PoolingSink> make_embedding_reply(ReplySettings settings) {
  return std::make_unique<EmbeddingReply>(std::move(settings));
}

}  // namespace tokenmill::triton
