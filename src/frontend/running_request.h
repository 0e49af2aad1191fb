#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "engine/engine_loop.h"
#include "frontend/admission.h"
#include "frontend/choice_decoder.h"
#include "frontend/metrics.h"
#include "frontend/worker_pool.h"

namespace tokenmill {

// One request from its submission to its last delta. The engine's thread only drops updates in the
// inbox; a worker, one at a time, turns them into text for the sink.
class RunningRequest : public std::enable_shared_from_this<RunningRequest> {
 public:
  // These last as long as the ticket is held.
  struct Context {
    EngineLoop& engine;
    const Tokenizer& tokenizer;
    Metrics& metrics;
    WorkerPool& workers;
    int stream_interval;
    size_t stream_buffer_bytes;
  };

  RunningRequest(Context context, Admission::Ticket ticket, GenerationRequest request,
                 std::unique_ptr<GenerationSink> sink);

  // Submits a request for each prompt, or none and throws what the engine threw.
  void start(std::vector<Request> planned);

  void abort();

 private:
  struct Choice {
    ChoiceDecoder decoder;
    std::optional<EngineClock::time_point> last_token;
  };

  // What comes of one prompt. With best_of, it has more choices than the client gets.
  struct Group {
    RequestId id = 0;
    int max_tokens = 0;
    std::vector<Choice> choices;
    size_t finished_choices = 0;
  };

  using Inbox = std::vector<std::pair<int, RequestUpdate>>;  // by prompt

  void submit(Request planned);
  void receive(int prompt, RequestUpdate update);
  void work();
  void process(const Inbox& updates);
  void advance(Group& group, const RequestUpdate& update, std::vector<ChoiceDelta>& deltas);
  void record_latency(Choice& choice, const RequestUpdate& update);
  void finish_choice(Group& group, const RequestUpdate& update);
  std::vector<ChoiceDelta> take_best(Group& group) const;
  void count_usage(const ChoiceDelta& delta);
  bool is_due(const ChoiceDelta& delta) const;
  void refuse(const InvalidRequest& error);
  void fail(const std::string& message);

  Context context_;
  Admission::Ticket ticket_;
  GenerationRequest request_;
  std::unique_ptr<GenerationSink> sink_;  // null once it has had its last call
  std::vector<Group> groups_;
  size_t finished_groups_ = 0;
  int64_t longest_choice_ = 0;
  Usage usage_;

  std::mutex mutex_;
  Inbox inbox_;
  bool has_worker_ = true;  // at first the caller of start(); for good once all is over
};

}  // namespace tokenmill
