#include "server/openai/chat_logprobs.h"

#include <cstdint>
#include <utility>

#include "base/json.h"
#include "server/openai/reply.h"

namespace tokenmill::openai {
namespace {

Json token_json(const ScoredToken& token) {
  return {{"token", token.text},
          {"logprob", reported_logprob(token)},
          {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
}

}  // namespace

Json chat_logprobs_json(const std::vector<ScoredPosition>& positions) {
  Json list = Json::array();
  for (const ScoredPosition& position : positions) {
    Json top = Json::array();
    for (const ScoredToken& token : position.top) top.push_back(token_json(token));
    list.push_back(token_json(position.chosen));
    list.back()["top_logprobs"] = std::move(top);
  }
  return list;
}

}  // namespace tokenmill::openai
