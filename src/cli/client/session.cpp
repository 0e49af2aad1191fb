#include "cli/client/session.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "cli/client/console.h"
#include "cli/client/model_list.h"
#include "cli/client/reply.h"

namespace tokenmill {
namespace {

// People also give the bare address that the server logs.
std::string base_url(std::string url) {
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  while (url.ends_with('/')) url.pop_back();
  const bool has_path = url.find('/', url.find("://") + 3) != std::string::npos;
  return has_path ? url : url + "/v1";
}

// Prints what a reply has gained.
class Printer {
 public:
  void catch_up(const Reply& reply) {
    if (reply.reasoning.size() > reasoning_) {
      const std::string news =
          reply.reasoning.substr(std::exchange(reasoning_, reply.reasoning.size()));
      fmt::print(stderr, fmt::runtime(isatty(STDERR_FILENO) == 1 ? "\033[2m{}\033[0m" : "{}"),
                 news);
    }
    if (reply.text.size() == text_) return;
    if (text_ == 0 && reasoning_ > 0) std::fputc('\n', stderr);
    fmt::print("{}", reply.text.substr(std::exchange(text_, reply.text.size())));
    std::fflush(stdout);
  }

  void end_line() const {
    if (text_ == 0 && reasoning_ > 0) std::fputc('\n', stderr);
    std::fputc('\n', stdout);
    std::fflush(stdout);
  }

  bool has_printed() const { return text_ + reasoning_ > 0; }

 private:
  size_t reasoning_ = 0;
  size_t text_ = 0;
};

void print_statistics(const Reply& reply) {
  const int tokens = reply.output_tokens.value_or(static_cast<int>(reply.chunks.size()));
  const double decoding = reply.latency() - reply.time_to_first_token();
  fmt::print(stderr, "[{} tokens, the first after {:.0f} ms{}]\n", tokens,
             1000 * reply.time_to_first_token(),
             decoding > 0 ? fmt::format(", then {:.1f} a second", (tokens - 1) / decoding) : "");
}

}  // namespace

Session::Session(SessionOptions options) : options_(std::move(options)) {
  options_.url = base_url(options_.url);
  if (!model().empty()) return;
  const Target list = target("/models");
  const std::optional<ListedModel> first = fetch_first_model(list);
  if (!first) throw Error("{} lists no model: name one with --model-name", list.url);
  options_.model_name = first->id;
}

std::string Session::ask(const std::string& path, Json body) const {
  body.update({{"model", model()}, {"stream", true}});
  if (options_.max_tokens) body["max_tokens"] = *options_.max_tokens;
  if (options_.stats) body["stream_options"]["include_usage"] = true;
  const std::string text = dump_json(body);

  const auto start = std::chrono::steady_clock::now();
  ReplyReader reader(0);
  Printer printer;
  Transfer transfer(target(path), Transfer::kCallSeconds, [&](std::string_view bytes) {
    reader.feed(bytes,
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    printer.catch_up(reader.so_far());
  });
  transfer.post(text);
  std::optional<InterruptTrap> trap;
  if (is_interactive()) trap.emplace();
  const auto is_interrupted = [&] { return trap && InterruptTrap::has_sprung(); };
  // Nobody reads on once a pipe has closed.
  transfer.stop_when([&] { return is_interrupted() || std::ferror(stdout) != 0; });

  const std::string fault = transfer.perform();
  const Reply reply = reader.finish(transfer.status(), fault);
  if (std::ferror(stdout) != 0) throw Error("cannot write the reply");
  printer.catch_up(reply);
  if (printer.has_printed() || reply.error.empty() || is_interrupted()) printer.end_line();
  if (is_interrupted()) return reply.text;
  if (!reply.error.empty()) throw Error("{}{}: {}", options_.url, path, reply.error);
  if (reply.finish_reason == "abort") throw Error("the server aborted the reply");
  if (options_.stats) print_statistics(reply);
  return reply.text;
}

Target Session::target(const std::string& path) const {
  Target result{.url = options_.url + path, .headers = {"Content-Type: application/json"}};
  if (!options_.api_key.empty()) {
    result.headers.push_back("Authorization: Bearer " + options_.api_key);
  }
  return result;
}

}  // namespace tokenmill
