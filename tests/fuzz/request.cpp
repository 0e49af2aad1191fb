// An input is a request's body. It goes to the route that it names, as in {"route": "/tokenize"},
// of a tiny model. The models take no images and load no adapters, so nothing is fetched.

#include <string>
#include <string_view>

#include "base/log.h"
#include "frontend/loading.h"
#include "fuzz/entry_points.h"
#include "fuzz/recorded_exchange.h"
#include "server/routes.h"

namespace tokenmill {
namespace {

Options options_for(const char* model) {
  log::set_level(log::Level::critical);
  Options options;
  options.source = {.model = model, .tokenizer = "tests/fixtures/models/tiny-llama"};
  options.engine.max_model_len = 2048;
  options.engine.allow_long_max_model_len = true;
  options.engine.max_num_queued_reqs = 8;
  options.engine.num_gpu_blocks_override = 512;
  options.engine.threads = 1;
  options.engine.isa = "portable";
  options.engine.seed = 1;
  options.engine.speculation.adaptive = false;
  options.frontend = {.served_model_names = {"tiny"},
                      .chat_template = "tests/fuzz/request.jinja",
                      .trust_request_chat_template = true,
                      .override_generation_config = R"({"max_new_tokens": 6})",
                      .disable_log_stats = true,
                      .enable_auto_tool_choice = true,
                      .tool_call_parser = "hermes",
                      .reasoning_parser = "qwen3",
                      .max_images_per_prompt = 0};
  options.server.enable_responses_store = true;
  options.server.responses_store_bytes = 1 << 20;
  return options;
}

struct Service {
  explicit Service(const char* folder)
      : options(options_for(folder)),
        model(options, load_model_parts(options, LoadOrder::in_turn), [] { std::abort(); }),
        router(all_routes(model.served(), options.server)) {}

  Options options;
  RunningModel model;
  http::Router router;
};

const http::Router& router_for(std::string_view path) {
  static const Service generator("tests/fixtures/models/tiny-llama");
  static const Service embedder("tests/fixtures/pooling/qwen3-last-token");
  static const Service classifier("tests/fixtures/pooling/qwen2-classifier");
  if (path == "/classify") return classifier.router;
  for (const char* end : {"embeddings", "pooling", "score", "rerank"}) {
    if (path.ends_with(end)) return embedder.router;
  }
  return generator.router;
}

std::string route_named_in(std::string_view body) {
  const size_t start = body.find("\"/");
  if (start == body.npos) return "/v1/chat/completions";
  body.remove_prefix(start + 1);
  return std::string(body.substr(0, body.find('"')));
}

}  // namespace
}  // namespace tokenmill

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string body(data, data + size);
  const std::string path = tokenmill::route_named_in(body);
  tokenmill::check_answer_to(tokenmill::router_for(path), path, body);
  return 0;
}
