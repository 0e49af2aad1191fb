#include "frontend/served_model.h"

#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "frontend/fake_service.h"
#include "frontend/statistics_log.h"

namespace tokenmill {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

struct Outcome {
  std::vector<ChoiceDelta> deltas;
  Usage usage;
  std::string error;
};

class RecordingSink final : public GenerationSink {
 public:
  explicit RecordingSink(size_t unsent_bytes) : unsent_bytes_(unsent_bytes) {}

  std::future<Outcome> outcome() { return done_.get_future(); }

  void on_start(const GenerationRequest& /*request*/) override {}
  void on_deltas(std::vector<ChoiceDelta> deltas) override {
    deltas_.insert(deltas_.end(), deltas.begin(), deltas.end());
  }
  void on_finish(const Usage& usage) override { done_.set_value({deltas_, usage, ""}); }
  void on_error(const std::string& message) override { done_.set_value({deltas_, {}, message}); }
  size_t unsent_bytes() const override { return unsent_bytes_; }

 private:
  size_t unsent_bytes_;
  std::vector<ChoiceDelta> deltas_;
  std::promise<Outcome> done_;
};

GenerationRequest counting_from(TokenId token, int max_tokens) {
  return {.prompts = {{.tokens = {token}}},
          .sampling = {.temperature = 0, .max_tokens = max_tokens, .ignore_eos = true}};
}

std::future<Outcome> start(ServedModel& model, GenerationRequest request, size_t unsent_bytes = 0) {
  auto sink = std::make_unique<RecordingSink>(unsent_bytes);
  std::future<Outcome> outcome = sink->outcome();
  model.generate(std::move(request), std::move(sink));
  return outcome;
}

TEST(ServedModel, AStreamHasADeltaPerTokenUnlessItsClientIsBehind) {
  FakeService service({.server = {.stream_buffer_bytes = 1000}});
  GenerationRequest request = counting_from(10, 200);
  request.stream = true;
  EXPECT_EQ(start(service.model, request, 1000).get().deltas.size(), 200);
  const Outcome behind = start(service.model, request, 1001).get();
  ASSERT_EQ(behind.deltas.size(), 1);
  EXPECT_EQ(behind.deltas[0].tokens.size(), 200);
}

TEST(ServedModel, AFailedChoiceFailsItsRequestAndNoOther) {
  FakeService service;
  GenerationRequest poisoned = counting_from(10, 200);
  poisoned.prompts.push_back({.tokens = {FakeModel::kNanToken}});
  std::future<Outcome> healthy = start(service.model, counting_from(10, 200));
  EXPECT_THAT(start(service.model, poisoned).get().error, HasSubstr("NaN"));
  EXPECT_EQ(healthy.get().usage.completion_tokens, 200);
}

TEST(ServedModel, NothingRunsIfOnePromptIsBad) {
  FakeService service;
  GenerationRequest request = counting_from(10, 5);
  request.prompts.push_back({.tokens = {FakeModel::kVocabulary}});
  EXPECT_THROW(start(service.model, request), InvalidRequest);
  service.loop.drain(60s);
  EXPECT_EQ(service.loop.statistics().prompt_tokens, 0);
}

TEST(ServedModel, ADrainWaitsForARequestThatIsStillBeingRead) {
  std::latch draining(1);
  FakeService service;
  std::future<Outcome> outcome;
  service.model.prepare(0, [&] {
    draining.wait();
    outcome = start(service.model, counting_from(10, 5));
  });
  std::jthread drain([&] { service.model.drain(60s); });
  while (service.model.is_available()) std::this_thread::yield();
  EXPECT_THROW(service.model.prepare(0, [] {}), EngineUnavailable);
  draining.count_down();
  drain.join();
  EXPECT_EQ(outcome.get().deltas.at(0).finish_reason, FinishReason::length);
}

TEST(Admission, BoundsTheBytesThatWaitAndFreesThemWithTheTicket) {
  Admission admission(1 << 20);
  Admission::Ticket ticket = admission.admit(1 << 20);
  EXPECT_THROW(admission.admit(1), QueueFull);
  EXPECT_FALSE(admission.wait_until_idle(0ms));
  ticket.reset();
  EXPECT_TRUE(admission.wait_until_idle(0ms));
  EXPECT_NO_THROW(admission.admit(1));
}

TEST(StatisticsLog, GivesRatesAndIsSilentWhenIdle) {
  const EngineStatistics before{.generation_tokens = 100, .step_tokens = 100};
  const EngineStatistics after{.generation_tokens = 125, .step_tokens = 125};
  EXPECT_THAT(describe_interval(before, after, 10s).value(),
              HasSubstr("generation throughput: 2.5 tokens/s"));
  EXPECT_EQ(describe_interval(after, after, 10s), std::nullopt);
}

}  // namespace
}  // namespace tokenmill
