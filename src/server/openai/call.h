#pragma once

#include <memory>
#include <string>

#include "frontend/json_fields.h"
#include "frontend/served_model.h"
#include "server/http/exchange.h"

namespace tokenmill::openai {

// A request whose body is a JSON object for this model.
struct Call {
  std::shared_ptr<http::Exchange> exchange;
  ServedModel& model;
  Field body;
  std::string id;  // X-Request-Id, request_id or a random one
  EngineClock::time_point arrival;
};

// These run on a worker thread, and throw what they cannot answer.
void create_chat_completion(const Call& call);
void create_completion(const Call& call);
void tokenize(const Call& call);
void detokenize(const Call& call);

}  // namespace tokenmill::openai
