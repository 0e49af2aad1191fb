#include "server/openai/adapters.h"

#include <fmt/core.h>

#include <string>

namespace tokenmill::openai {
namespace {

// Scripts look for vLLM's very words.
http::Response success(const std::string& name, const char* deed) {
  return {.content_type = "text/plain; charset=utf-8",
          .body = fmt::format("Success: LoRA adapter '{}' {} successfully.", name, deed)};
}

}  // namespace

void load_adapter(const Call& call) {
  const Field& body = call.body;
  const auto name = body["lora_name"].as<std::string>();
  call.model.adapters().load({.name = name, .path = body["lora_path"].as<std::string>()},
                             body["load_inplace"].value_or(false));
  call.exchange->respond(success(name, "added"));
}

void unload_adapter(const Call& call) {
  const auto name = call.body["lora_name"].as<std::string>();
  const auto answer = [exchange = call.exchange, name] {
    exchange->respond(success(name, "removed"));
  };
  if (!call.model.adapters().unload(name, answer)) {
    throw http::NotFound("lora_name", "The lora adapter '{:.200}' cannot be found.", name);
  }
}

}  // namespace tokenmill::openai
