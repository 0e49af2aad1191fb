#pragma once

#include <memory>
#include <set>
#include <string>

#include "frontend/pooling_request.h"
#include "server/triton/protocol.h"

// From what a model gives to a request's output tensors.
namespace tokenmill::triton {

struct ReplySettings {
  std::shared_ptr<Responder> responder;
  ModelName model;
  std::string id;
  std::set<std::string> outputs;
};

// Each response has an element for every choice. `prefix` goes before each text.
// Without `shows_logprobs`, the request's logprobs serve only for their sum.
std::unique_ptr<GenerationSink> make_generation_reply(ReplySettings settings, std::string prefix,
                                                      bool shows_logprobs);

// Each element of text_output is a vector, as JSON.
std::unique_ptr<PoolingSink> make_embedding_reply(ReplySettings settings);

}  // namespace tokenmill::triton
