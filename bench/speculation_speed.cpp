// Times generating with drafts against generating without, and checks that the tokens are the same.
// Usage: speculation_speed TASKS.json TOKENS MODEL_FOLDER [flags of tokenmill serve]

#include <cstdlib>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/resources.h"
#include "engine/engine_factory.h"
#include "engine/options/command_line.h"
#include "frontend/prompter.h"
#include "run.h"
#include "timing.h"

namespace tokenmill::bench {
namespace {

constexpr size_t kMemoryOfEach = size_t{8} << 30;

struct Contestant {
  // The first step reads the prompt, which is not timed.
  void start(const Request& request) {
    tokens.clear();
    engine->add(++requests, request);
    while (is_running() && tokens.empty()) step();
  }

  void step() {
    for (const RequestUpdate& update : engine->step()) {
      if (update.finish_reason == FinishReason::error) throw Error("{}", update.error);
      tokens.insert(tokens.end(), update.tokens.begin(), update.tokens.end());
    }
  }

  bool is_running() const { return engine->has_unfinished_requests(); }

  std::unique_ptr<Engine> engine;
  RequestId requests = 0;
  std::vector<TokenId> tokens;
  double seconds = 0;
};

// The one that is behind takes the next step, so both meet the host in the same state.
size_t race(const Request& request, Contestant& plain, Contestant& drafting) {
  plain.start(request);
  drafting.start(request);
  const size_t untimed = plain.tokens.size();
  while (plain.is_running() || drafting.is_running()) {
    const bool plain_is_behind =
        plain.is_running() && plain.tokens.size() <= drafting.tokens.size();
    Contestant& next = plain_is_behind || !drafting.is_running() ? plain : drafting;
    next.seconds += seconds_of([&] { next.step(); });
  }
  if (plain.tokens != drafting.tokens) throw Error("drafting changed a reply");
  return plain.tokens.size() - untimed;
}

std::vector<TokenId> prompt_of(const Prompter& prompter, const Json& text) {
  const Json messages = Json::array({{{"role", "user"}, {"content", text}}});
  return prompter.tokenizer().encode(prompter.render({messages}).text, false);
}

int run(int argc, char** argv) {
  if (argc < 4) throw Error("usage: speculation_speed TASKS.json TOKENS MODEL_FOLDER [flags]");
  const Json tasks = read_json_file(argv[1]);
  const int max_tokens = std::stoi(argv[2]);
  const std::vector<std::string> arguments(argv + 3, argv + argc);
  const Options options = options::parse_command_line(arguments, std::getenv).options;
  log::set_level(log::Level::warning);

  const std::string& folder = options.source.model;
  const Prompter prompter(options.frontend, folder);
  const ThreadChoice threads =
      choose_threads(read_cpu_limits(options.process.system_root), options.engine.threads,
                     options.engine.threads_bind, options.engine.omp_num_threads);
  ThreadPool pool(threads.threads, threads.cpus);
  EngineOptions without = options.engine;
  without.speculation = {EngineOptions::Speculation::Method::none};
  Contestant plain{make_engine(without, folder, pool, kMemoryOfEach)};
  Contestant drafting{make_engine(options.engine, folder, pool, kMemoryOfEach)};
  pool.bind_caller();

  fmt::print(
      "| Task | Sampling | Tokens | Tokens/s without | With drafts | Ratio |\n|-|-|-|-|-|-|\n");
  for (const auto& [task, texts] : tasks.items()) {
    for (const bool greedy : {true, false}) {
      plain.seconds = drafting.seconds = 0;
      size_t tokens = 0;
      for (const Json& text : texts) {
        tokens += race({.prompt = prompt_of(prompter, text),
                        .sampling = {.temperature = greedy ? 0 : 0.7,
                                     .top_p = 0.95,
                                     .seed = 0,
                                     .max_tokens = max_tokens,
                                     .eos_token_id = prompter.tokenizer().eos_token()}},
                       plain, drafting);
      }
      fmt::print("| {} | {} | {} | {:.1f} | {:.1f} | {:.3f}x |\n", task,
                 greedy ? "greedy" : "sampled", tokens, tokens / plain.seconds,
                 tokens / drafting.seconds, plain.seconds / drafting.seconds);
    }
  }
  return 0;
}

}  // namespace
}  // namespace tokenmill::bench

int main(int argc, char** argv) {
  return tokenmill::bench::run_main(tokenmill::bench::run, argc, argv);
}
