#include "engine/engine_loop.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <future>
#include <latch>

#include "engine/fake_model.h"
#include "engine/outcome.h"

namespace tokenmill {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Client {
 public:
  RequestId submit(EngineLoop& loop, const Request& request) {
    return loop.submit(request, [this](RequestUpdate&& update) {
      merge(outcome_, std::move(update));
      if (outcome_.finish_reason) ended_.count_down();
    });
  }

  bool has_ended() const { return ended_.try_wait(); }
  const RequestUpdate& outcome() const {
    ended_.wait();
    return outcome_;
  }

 private:
  RequestUpdate outcome_;
  std::latch ended_{1};
};

class EngineLoopTest : public testing::Test {
 protected:
  // Holds the first step until `resume` opens, and then runs `then`.
  void hold_first_step(const std::function<void()>& then = [] {}) {
    fake.model.on_forward = [this, then](const StepPlan&) {
      if (in_step.try_wait()) return;
      in_step.count_down();
      resume.wait();
      then();
    };
  }

  EngineLoopOptions reporting_failure(std::chrono::milliseconds stall_timeout = 10min) {
    return {.stall_timeout = stall_timeout,
            .on_failure = [this](const std::string& reason) { failure.set_value(reason); }};
  }

  FakeEngine fake;
  std::latch in_step{1};
  std::latch resume{1};
  std::promise<std::string> failure;
  Client first;
  Client second;
};

TEST_F(EngineLoopTest, EveryRequestEndsOnceUnderConcurrentSubmitsAndAborts) {
  std::deque<Client> clients(200);
  EngineLoop loop(fake.engine, fake.pool, {});
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int i = thread; i < 200; i += 4) {
          const RequestId id = clients[i].submit(loop, greedy({i % 40}, 2));
          if (i % 3 == 0) loop.abort(id);
        }
      });
    }
  }
  EXPECT_TRUE(loop.drain(10min));
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(clients[i].has_ended());
    if (i % 3 == 0) continue;
    EXPECT_THAT(clients[i].outcome().tokens, ElementsAre(i % 40 + 1, i % 40 + 2));
  }
  EXPECT_EQ(loop.statistics().kv_cache_usage, 0);
}

TEST_F(EngineLoopTest, AnswersDuringAStepAndBoundsTheQueue) {
  hold_first_step();
  Client third;
  EngineLoop loop(fake.engine, fake.pool, {.max_queued_requests = 2});
  const RequestId running = first.submit(loop, greedy({1}, 99));
  in_step.wait();
  const RequestId waiting = second.submit(loop, greedy({1}, 99));
  EXPECT_THROW(third.submit(loop, greedy({1}, 1)), QueueFull);
  EXPECT_THROW(third.submit(loop, greedy({}, 1)), InvalidRequest);
  EXPECT_EQ(loop.statistics().running_requests, 1);
  EXPECT_EQ(loop.statistics().waiting_requests, 1);

  loop.abort(running);
  loop.abort(waiting);
  resume.count_down();
  EXPECT_EQ(first.outcome().finish_reason, FinishReason::abort);
  EXPECT_THAT(first.outcome().tokens, ElementsAre(2));
  EXPECT_EQ(second.outcome().finish_reason, FinishReason::abort);
  third.submit(loop, greedy({1}, 1));
  EXPECT_EQ(third.outcome().finish_reason, FinishReason::length);
}

TEST_F(EngineLoopTest, ACallbackMayAbortItsOwnRequest) {
  std::vector<std::optional<FinishReason>> reasons;
  EngineLoop loop(fake.engine, fake.pool, {});
  loop.submit(greedy({1}, 99), [&](RequestUpdate&& update) {
    reasons.push_back(update.finish_reason);
    loop.abort(update.id);
  });
  loop.drain(10min);
  EXPECT_THAT(reasons, ElementsAre(std::nullopt, FinishReason::abort));
}

TEST_F(EngineLoopTest, DrainRefusesNewWorkAndAbortsWhatOutlastsIt) {
  fake.model.on_forward = [](const StepPlan&) { std::this_thread::sleep_for(50ms); };
  EngineLoop loop(fake.engine, fake.pool, {});
  first.submit(loop, greedy({1}, 255));
  EXPECT_FALSE(loop.drain(10ms));
  ASSERT_TRUE(first.has_ended());
  EXPECT_EQ(first.outcome().finish_reason, FinishReason::abort);
  EXPECT_THROW(second.submit(loop, greedy({1}, 1)), EngineUnavailable);
  EXPECT_TRUE(loop.healthy());
}

TEST_F(EngineLoopTest, AnEngineThatThrowsFailsEveryRequest) {
  hold_first_step([] { throw std::runtime_error("the model broke"); });
  EngineLoop loop(fake.engine, fake.pool, reporting_failure());
  first.submit(loop, greedy({1}, 9));
  in_step.wait();
  second.submit(loop, greedy({1}, 9));
  resume.count_down();

  EXPECT_EQ(failure.get_future().get(), "the model broke");
  for (const Client* client : {&first, &second}) {
    EXPECT_EQ(client->outcome().finish_reason, FinishReason::error);
    EXPECT_THAT(client->outcome().error, HasSubstr("the model broke"));
  }
  EXPECT_FALSE(loop.healthy());
  EXPECT_THROW(Client().submit(loop, greedy({1}, 1)), EngineUnavailable);
}

TEST_F(EngineLoopTest, AStalledStepFailsEveryRequestButIdlenessDoesNot) {
  hold_first_step();
  EngineLoop loop(fake.engine, fake.pool, reporting_failure(40ms));
  std::this_thread::sleep_for(150ms);
  EXPECT_TRUE(loop.healthy());

  first.submit(loop, greedy({1}, 9));
  EXPECT_THAT(failure.get_future().get(), HasSubstr("no progress for 0.04 s"));
  EXPECT_EQ(first.outcome().finish_reason, FinishReason::error);
  EXPECT_FALSE(loop.healthy());
  // If the step does end, the request must not hear of it.
  resume.count_down();
}

TEST_F(EngineLoopTest, ChoicesCountInTheQueueAndEndOneByOne) {
  hold_first_step();
  std::vector<RequestUpdate> outcomes(3);
  EngineLoop loop(fake.engine, fake.pool, {.max_queued_requests = 4});
  Request request = greedy({1}, 5);
  request.choices = 3;
  const auto record = [&](RequestUpdate&& update) {
    RequestUpdate& outcome = outcomes.at(update.choice);
    merge(outcome, std::move(update));
  };
  const RequestId id = loop.submit(request, record);
  in_step.wait();
  EXPECT_THROW(loop.submit(request, record), QueueFull);
  loop.abort(id, 0);
  resume.count_down();
  loop.drain(10min);
  EXPECT_EQ(outcomes[0].finish_reason, FinishReason::abort);
  EXPECT_THAT(outcomes[0].tokens, ElementsAre(2));
  EXPECT_THAT(outcomes[2].tokens, ElementsAre(2, 3, 4, 5, 6));
}

TEST_F(EngineLoopTest, AFailureEndsEveryChoiceAndEveryWaitForAnAdapter) {
  hold_first_step([] { throw std::runtime_error("the model broke"); });
  std::vector<int> failed_choices;
  std::latch freed{1};
  EngineLoop loop(fake.engine, fake.pool, reporting_failure());
  const AdapterId adapter = loop.load_adapter("sound");
  loop.submit({.prompt = {1}, .choices = 2, .adapter = adapter},
              [&](RequestUpdate&& update) { failed_choices.push_back(update.choice); });
  in_step.wait();
  loop.unload_adapter(adapter, [&] { freed.count_down(); });
  resume.count_down();
  EXPECT_THROW(loop.load_adapter("sound"), EngineUnavailable);
  freed.wait();
  failure.get_future().wait();
  EXPECT_THAT(failed_choices, ElementsAre(0, 1));
}

TEST_F(EngineLoopTest, AnUnloadRefusesNewRequestsAndWaitsForTheOthers) {
  hold_first_step();
  std::promise<bool> had_ended;
  EngineLoop loop(fake.engine, fake.pool, {});
  EXPECT_THROW(loop.load_adapter("broken"), Error);
  Request request = greedy({1}, 20);
  request.adapter = loop.load_adapter("sound");
  first.submit(loop, request);
  in_step.wait();
  EXPECT_THAT(loop.statistics().running_adapters, ElementsAre(request.adapter));
  loop.unload_adapter(request.adapter, [&] { had_ended.set_value(first.has_ended()); });
  EXPECT_THROW(second.submit(loop, request), InvalidRequest);
  resume.count_down();
  EXPECT_TRUE(had_ended.get_future().get());
  EXPECT_EQ(first.outcome().tokens.size(), 20);
  EXPECT_TRUE(fake.model.adapters.empty());
  EXPECT_NE(loop.load_adapter("sound"), request.adapter) << "or it would find the old one's pages";
}

TEST_F(EngineLoopTest, AResetEmptiesThePrefixCacheForLaterRequests) {
  Client third;
  EngineLoop loop(fake.engine, fake.pool, {});
  const auto cached_tokens = [&](Client& client) {
    client.submit(loop, greedy(std::vector<TokenId>(40), 1));
    return client.outcome().cached_tokens;
  };
  EXPECT_EQ(cached_tokens(first), 0);
  EXPECT_EQ(cached_tokens(second), 32);
  loop.reset_prefix_cache();
  EXPECT_EQ(cached_tokens(third), 0);
}

}  // namespace
}  // namespace tokenmill
