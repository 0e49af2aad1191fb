#include <gtest/gtest.h>

#include <array>

#include "engine/jobs/hash_model.h"
#include "engine/outcome.h"

namespace tokenmill {
namespace {

TEST(Pooling, GivesTheLastStateTheMeanOrAllWhateverTheChunksAndTheCache) {
  std::mt19937 random(2);
  for (int round = 0; round < 18; ++round) {
    const PooledRows rows =
        std::array{PooledRows::last, PooledRows::mean, PooledRows::all}[round % 3];
    std::vector<Request> requests(6);
    for (Request& request : requests) request.prompt = any_prompt(random);
    requests[3].token_types.resize(requests[3].prompt.size(), 1);
    EngineConfig config = any_config(random, requests);
    config.pooling = {{.rows = rows}, HashModel::kVocabulary};
    HashEngine hashed(config);
    for (size_t i = 0; const RequestUpdate& outcome : run_all(hashed.engine, requests)) {
      Request prefix = requests[i];
      std::vector<float> all;
      std::vector<double> sums(HashModel::kVocabulary);
      for (prefix.prompt.clear(); const TokenId token : requests[i++].prompt) {
        prefix.prompt.push_back(token);
        for (const float value : HashModel::outputs_after(prefix, {}, config.scheduler.windows)) {
          sums[all.size() % sums.size()] += value;
          all.push_back(value);
        }
      }
      std::vector<float> expected(all.end() - HashModel::kVocabulary, all.end());
      for (size_t j = 0; rows == PooledRows::mean && j < sums.size(); ++j) {
        expected[j] = static_cast<float>(sums[j] / static_cast<double>(prefix.prompt.size()));
      }
      EXPECT_EQ(outcome.pooled, rows == PooledRows::all ? all : expected) << round << ", " << i;
      EXPECT_EQ(outcome.finish_reason, FinishReason::stop);
    }
  }
}

}  // namespace
}  // namespace tokenmill
