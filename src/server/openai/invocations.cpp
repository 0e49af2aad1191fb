#include "server/openai/invocations.h"

#include "server/openai/pooling.h"

namespace tokenmill::openai {

void invoke(const Call& call) {
  const Field& body = call.body;
  if (!call.model.config().pooling) {
    if (body["messages"]) return create_chat_completion(call);
    if (body["prompt"]) return create_completion(call);
    throw MalformedRequest("",
                           "The body needs 'messages' for a chat, or 'prompt' for a completion.");
  }
  const bool classifies = !call.model.config().pooling->labels.empty();
  if (body["input"] || body["messages"])
    return classifies ? classify(call) : create_embedding(call);
  if (body["query"]) return rerank(call);
  if (body["text_1"] || body["queries"] || body["data_1"]) return score(call);
  throw MalformedRequest("", "The body needs 'input', or 'query' to rerank, or 'text_1' to score.");
}

}  // namespace tokenmill::openai
