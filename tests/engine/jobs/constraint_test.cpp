#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <numeric>
#include <thread>

#include "base/error.h"
#include "engine/drafting/ngram_drafter.h"
#include "engine/jobs/hash_model.h"
#include "engine/outcome.h"

namespace tokenmill {
namespace {

constexpr TokenId kEos = 0;
constexpr int kLength = 15;

// The text has kLength tokens from 1 to 6, each unlike the sum of those before it modulo 3.
bool may_follow(const std::vector<TokenId>& text, TokenId token) {
  if (text.size() >= kLength) return token == kEos;
  return token >= 1 && token <= 6 && token % 3 != std::accumulate(text.begin(), text.end(), 0) % 3;
}

class Rule final : public Constraint {
 public:
  using Hook = std::function<void(const std::vector<TokenId>& text)>;

  explicit Rule(Hook before_mask) : before_mask_(std::move(before_mask)) {}

  std::unique_ptr<Constraint> clone() const override { return std::make_unique<Rule>(*this); }
  void fill_mask(std::span<uint32_t> mask) override {
    before_mask_(text_);
    std::ranges::fill(mask, 0);
    for (TokenId token = 0; token < 32; ++token) {
      mask[0] |= may_follow(text_, token) ? 1U << token : 0;
    }
  }
  void consume(TokenId token) override {
    check(may_follow(text_, token), "only allowed tokens are consumed");
    text_.push_back(token);
  }
  void roll_back(int tokens) override { text_.resize(text_.size() - tokens); }

 private:
  Hook before_mask_;
  std::vector<TokenId> text_;
};

Request constrained(std::vector<TokenId> prompt, Rule::Hook before_mask = [](const auto&) {}) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = 0, .max_tokens = 20, .eos_token_id = kEos},
          .constraint = std::make_shared<Rule>(std::move(before_mask))};
}

std::vector<TokenId> plain_greedy(const Request& request, const std::vector<int>& windows = {0}) {
  std::vector<TokenId> text;
  while (text.size() <= kLength) {
    std::vector<float> logits = HashModel::outputs_after(request, text, windows);
    for (TokenId token = 0; token < std::ssize(logits); ++token) {
      if (!may_follow(text, token)) logits[token] = -1;
    }
    text.push_back(static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin()));
  }
  return text;
}

TEST(Constraints, GiveThePlainResultWithDraftsChoicesPreemptionAndLateMasks) {
  std::mt19937 random(4);
  ThreadPool pool(1);
  uint64_t accepted = 0;
  const auto dawdle = [](const std::vector<TokenId>& text) {
    if (text.size() % 4 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  for (int round = 0; round < 16 && !HasFailure(); ++round) {
    std::vector<Request> requests;
    for (int i = 0; i < 4; ++i) {
      requests.push_back(i == round % 8 ? constrained(any_prompt(random), dawdle)
                                        : constrained(any_prompt(random)));
      requests.back().choices = 1 + i % 2;
      requests.back().sampling.ignore_eos = i == 2;
    }
    EngineConfig config = any_config(random, requests);
    config.speculation = {.max_tokens = 3, .adaptive = false};
    // Most masks must be ready before the logits, or no draft would ever be checked.
    auto model = std::make_unique<HashModel>(config.scheduler, std::chrono::microseconds(200));
    Engine engine(config, std::move(model), pool, make_ngram_drafter(1, 2));
    for (const RequestUpdate& outcome : run_all(engine, requests)) {
      EXPECT_EQ(outcome.tokens, plain_greedy(requests[outcome.id], config.scheduler.windows));
      EXPECT_EQ(outcome.finish_reason, FinishReason::stop) << outcome.error;
    }
    EXPECT_EQ(engine.statistics().kv_cache_usage, 0);
    accepted += engine.statistics().accepted_draft_tokens[0];
  }
  EXPECT_GT(accepted, 0);
}

TEST(Constraints, SlowMasksDelayOnlyTheirOwnRequests) {
  std::latch gate(1);
  std::atomic<int> crowd_masks = 0;
  const Request slow = constrained({1}, [&](const auto& text) {
    if (text.size() == 3) gate.wait();
  });
  Request crowd = constrained({1}, [&](const auto& /*text*/) {
    ++crowd_masks;
    gate.wait();
  });
  crowd.choices = 50;
  const Request quick = constrained({2});
  HashEngine hashed(roomy_config());
  std::vector<RequestUpdate> outcomes(4);
  const auto run_until_end_of = [&](RequestId id) {
    while (!outcomes[id].finish_reason) {
      for (const RequestUpdate& update : hashed.engine.step()) merge(outcomes[update.id], update);
    }
  };
  hashed.engine.add(0, slow);
  hashed.engine.add(1, crowd);
  hashed.engine.add(2, quick);
  hashed.engine.add(3, {{3}, {.max_tokens = 40}});
  for (const RequestId id : {2, 3}) run_until_end_of(id);
  EXPECT_EQ(outcomes[2].tokens, plain_greedy(quick));
  EXPECT_LE(outcomes[0].tokens.size(), 3);
  EXPECT_EQ(hashed.engine.abort(1).size(), 50) << "an abort does not wait for the mask either";
  gate.count_down();
  run_until_end_of(0);
  EXPECT_EQ(outcomes[0].tokens, plain_greedy(slow));
  EXPECT_LE(crowd_masks, 2) << "masks that an abort leaves in the queue are not computed";
}

TEST(Constraints, AFailureCountsOnlyOnThePathThatIsTaken) {
  const std::vector<TokenId> prompt = {1, 2, 3, 4, 5, 6, 1, 3, 5, 2, 4, 6};
  const std::vector<TokenId> expected = plain_greedy(constrained(prompt));
  std::atomic<int> detours = 0;
  const Request off_path = constrained(prompt, [&](const std::vector<TokenId>& text) {
    if (std::equal(text.begin(), text.end(), expected.begin())) return;
    ++detours;
    throw InvalidRequest("guided_json", "too costly");
  });
  const Request on_path = constrained(prompt, [](const std::vector<TokenId>& text) {
    if (text.size() == 5) throw InvalidRequest("guided_json", "too costly");
  });
  EngineConfig config = roomy_config();
  config.speculation = {.max_tokens = 3, .adaptive = false};
  HashEngine hashed(config, make_ngram_drafter(1, 2));
  EXPECT_EQ(run_all(hashed.engine, {off_path})[0].tokens, expected);
  EXPECT_GT(detours, 0);
  const RequestUpdate failed = run_all(hashed.engine, {on_path})[0];
  EXPECT_EQ(failed.tokens, std::vector(expected.begin(), expected.begin() + 5));
  EXPECT_EQ(failed.invalid_field, "guided_json");
}

}  // namespace
}  // namespace tokenmill
