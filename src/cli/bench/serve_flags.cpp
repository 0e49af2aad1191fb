#include "cli/bench/serve_flags.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "cli/arguments.h"
#include "cli/client/transfer.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"

namespace tokenmill::bench {
namespace {

using namespace options;
using namespace options::rows;
using Backend = ServeOptions::Backend;
using Words = std::vector<std::string>;

constexpr std::string_view kUsage =
    "Usage: tokenmill bench serve [OPTIONS]\n\n"
    "Sends streamed requests to a running OpenAI-compatible server, and times the replies.\n";

ValueType positive_or_infinite() { return number(1e-6, std::numeric_limits<double>::infinity()); }

// For a value that needs more reading than its type gives it.
template <class Given, class Read>
Field read_by(const Read& read) {
  return {[read](Options&, const ValueType&, const Value& value) { read(std::get<Given>(value)); }};
}

// Messages leave the words out, as a header may hold a key.
Pairs split_pairs(std::string_view flag, const Words& words, char separator) {
  Pairs found;
  for (const std::string_view word : words) {
    const size_t at = word.find(separator);
    if (at == word.npos) throw Error("{} takes words like KEY{}VALUE", flag, separator);
    found.emplace_back(trim(word.substr(0, at)), trim(word.substr(at + 1)));
  }
  return found;
}

Field pairs(std::string_view flag, Pairs& target) {
  return read_by<Words>(
      [flag, &target](const Words& all) { target = split_pairs(flag, all, '='); });
}

template <class Item>
Field comma_separated(std::string_view flag, const ValueType& type, std::vector<Item>& target) {
  return read_by<std::string>([flag, type, &target](const std::string& list) {
    target.clear();
    for (const std::string_view item : split(list, ',')) {
      target.push_back(std::get<Item>(convert_text(flag, type, item)));
    }
  });
}

Field goodput(std::map<std::string, double>& limits) {
  return read_by<Words>([&limits](const Words& all) {
    for (const auto& [name, limit] : split_pairs("--goodput", all, ':')) {
      const Value metric = convert_text("--goodput", one_of({"ttft", "tpot", "e2el"}), name);
      limits[std::get<std::string>(metric)] =
          std::get<double>(convert_text("--goodput", number(), limit));
    }
  });
}

Field request_member(std::string& object, const char* key) {
  return {[&object, key](Options&, const ValueType& type, const Value& value) {
    object = with_member(object, key, to_text(type, value));
  }};
}

// clang-format off

Rows server(ServeOptions& serve) {
  return {
      works("--host", text(), variable(serve.host), "The server's name or address."),
      works("--port", integer(1, 65535), variable(serve.port), "Its port."),
      works("--base-url", text(), variable(serve.base_url), "Its URL, instead of those two."),
      works("--backend",
            one_of({{"openai", Backend::openai}, {"vllm", Backend::vllm},
                    {"openai-chat", Backend::openai_chat}}),
            variable(serve.backend), "Completions, or with openai-chat, chat completions."),
      works("--endpoint", text(), variable(serve.endpoint),
            "The path, by default /v1/completions or /v1/chat/completions."),
      works("--model", text(), field(&SourceOptions::model),
            "The model, whose tokenizer makes the prompts. By default the server's first."),
      works("--served-model-name", text(), variable(serve.served_model_name),
            "Its name in requests, if that differs."),
      works("--api-key OPENAI_API_KEY", {.kind = Kind::text, .secret = true},
            variable(serve.api_key), "The key to send as a bearer token."),
      works("--header", {.kind = Kind::words, .secret = true}, pairs("--header", serve.headers),
            "More headers, each as KEY=VALUE."),
      works("--insecure", boolean(), variable(serve.insecure), "Take any TLS certificate."),
      works("--ready-check-timeout-sec", seconds(0), variable(serve.ready_timeout_seconds),
            "Wait up to this long for the server to answer a first request."),
  };
}

Rows traffic(ServeOptions& serve) {
  return {
      works("--request-rate", positive_or_infinite(), variable(serve.report.request_rate),
            "Requests per second. With inf, all are due at once."),
      works("--burstiness", positive_or_infinite(), variable(serve.burstiness),
            "1 gives Poisson arrivals, less gives bursts, and more gives even gaps."),
      works("--max-concurrency", integer(1), variable(serve.report.max_concurrency),
            "The most requests in flight. The others wait, which does not count as latency."),
      works("--num-warmups", integer(), variable(serve.warmups),
            "Send the first request this many times beforehand."),
      works("--seed", integer(-kNoLimit, kNoLimit), variable(serve.seed),
            "Decides prompts and arrivals. Change it between runs, or a prefix cache answers."),
  };
}

Rows requests(ServeOptions& serve) {
  const auto passed_on = [&](std::string_view flag, ValueType type, const char* key) {
    return works(flag, std::move(type), request_member(serve.sampling, key),
                 "Sent with each request. Without it, the server's default holds.");
  };
  return {
      passed_on("--temperature", number(), "temperature"),
      passed_on("--top-p", number(0, 1), "top_p"),
      passed_on("--top-k", integer(-1), "top_k"),
      passed_on("--min-p", number(0, 1), "min_p"),
      passed_on("--frequency-penalty", number(-2, 2), "frequency_penalty"),
      passed_on("--presence-penalty", number(-2, 2), "presence_penalty"),
      passed_on("--repetition-penalty", number(), "repetition_penalty"),
      passed_on("--logprobs", integer(), "logprobs"),
      passed_on("--use-beam-search", boolean(), "use_beam_search"),
      works("--lora-modules", words(), variable(serve.adapters),
            "Adapters that the server has, which the requests name in turn."),
      works("--ignore-eos", boolean(), variable(serve.ignore_eos),
            "Generate to the full length. The random dataset always does."),
      works("--extra-body", json_object(), variable(serve.extra_body),
            "More fields for each request, which win over all others."),
  };
}

Rows results(ServeOptions& serve) {
  ReportOptions& report = serve.report;
  return {
      works("--percentile-metrics", text(),
            comma_separated("--percentile-metrics", one_of({"ttft", "tpot", "itl", "e2el"}),
                            report.metrics),
            "The times to report. Default: ttft,tpot,itl,e2el"),
      works("--metric-percentiles", text(),
            comma_separated("--metric-percentiles", number(0, 100), report.percentiles),
            "Their percentiles, with commas between them. Default: 99"),
      works("--goodput", words(), goodput(report.goodput_limits),
            "Also count the requests within limits in milliseconds, such as ttft:500 tpot:50."),
      works("--disable-tqdm", boolean(), variable(serve.disable_progress), "Show no progress."),
      works("--save-result", boolean(), variable(serve.save_result), "Write the results as JSON."),
      works("--append-result", boolean(), variable(serve.append_result),
            "Add them to the file as one more line."),
      works("--save-detailed", boolean(), variable(report.detailed),
            "Include each request's lengths, times, text and error."),
      works("--result-dir", text(), variable(serve.result_folder), "The file's folder."),
      works("--result-filename", text(), variable(serve.result_filename),
            "Its name, by default made of the label, the rate, the model and the time."),
      works("--label", text(), variable(serve.label), "A name for the run."),
      works("--metadata", words(), pairs("--metadata", serve.metadata),
            "More keys for the file, each as KEY=VALUE."),
  };
}

Rows not_supported() {
  return {
      refused("--ramp-up-strategy", text(), "a rate that changes"),
      refused("--ramp-up-start-rps", integer(), "a rate that changes"),
      refused("--ramp-up-end-rps", integer(), "a rate that changes"),
      refused("--profile", boolean(), "starting the server's profiler"),
  };
}

// clang-format on

void complete_address(ServeOptions& serve) {
  std::string& url = serve.base_url;
  if (url.empty()) {
    const bool is_bare_ipv6 = serve.host.find(':') != std::string::npos && serve.host[0] != '[';
    url =
        fmt::format("http://{}:{}", is_bare_ipv6 ? "[" + serve.host + "]" : serve.host, serve.port);
  }
  if (!is_url(url)) {
    throw Error("--base-url must begin with http:// or https://, not '{}'", url);
  }
  std::string& path = serve.endpoint;
  if (path.empty()) path = serve.is_chat() ? "/v1/chat/completions" : "/v1/completions";
  if (!path.starts_with('/')) path.insert(0, 1, '/');
  while (url.ends_with('/')) url.pop_back();
  // OpenAI's own clients take a base URL that includes the version.
  if (url.ends_with("/v1") && path.starts_with("/v1/")) url.resize(url.size() - 3);
}

}  // namespace

std::string ServeOptions::backend_name() const {
  if (is_chat()) return "openai-chat";
  return backend == Backend::vllm ? "vllm" : "openai";
}

std::optional<ServeOptions> read_serve_flags(std::span<const std::string> arguments) {
  ServeOptions serve;
  const auto resolve = [&](const Settings& settings) {
    Resolved resolved = settings.apply();
    check_dataset(serve.dataset);
    complete_address(serve);
    return resolved;
  };
  const Table own = {
      {"General", borrowed({"--config", "--help", "--log-level"})},
      {"Server", server(serve)},
      {"Tokenizer",
       borrowed({"--tokenizer", "--tokenizer-revision", "--download-dir", "--hf-token"})},
      dataset_flags(serve.dataset),
      {"Traffic", traffic(serve)},
      {"Requests", requests(serve)},
      {"Results", results(serve)},
  };
  const Table inherited = {
      {"Accepted, with no effect", borrowed({"--trust-remote-code"})},
      {"Not supported", not_supported()},
      {"Other tokenizers", borrowed({"--tokenizer-mode"})},
  };
  const auto general = read_flags(arguments, {kUsage, own, inherited, resolve});
  if (!general) return std::nullopt;
  serve.source = general->source;
  return serve;
}

}  // namespace tokenmill::bench
