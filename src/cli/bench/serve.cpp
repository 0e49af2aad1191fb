#include <fmt/chrono.h>
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/resources.h"
#include "cli/bench/arrivals.h"
#include "cli/bench/bench.h"
#include "cli/bench/client.h"
#include "cli/bench/serve_flags.h"
#include "cli/bench/serve_report.h"
#include "cli/client/model_list.h"
#include "cli/output.h"
#include "frontend/download.h"

namespace tokenmill::bench {
namespace {

namespace fs = std::filesystem;

Target target_of(const ServeOptions& serve, const std::string& path) {
  Target target{.url = serve.base_url + path, .insecure = serve.insecure};
  for (const auto& [name, value] : serve.headers) {
    target.headers.push_back(fmt::format("{}: {}", name, value));
  }
  const auto add_unless_given = [&](const std::string& name, const std::string& value) {
    const auto is_same = [&](const auto& given) {
      return strcasecmp(given.first.c_str(), name.c_str()) == 0;
    };
    if (std::ranges::none_of(serve.headers, is_same)) target.headers.push_back(name + ": " + value);
  };
  add_unless_given("Content-Type", "application/json");
  if (!serve.api_key.empty()) add_unless_given("Authorization", "Bearer " + serve.api_key);
  return target;
}

std::string request_body(const ServeOptions& serve, const Sample& sample, size_t index) {
  const std::vector<std::string>& adapters = serve.adapters;
  Json body = {
      {"model", adapters.empty() ? serve.served_model_name : adapters[index % adapters.size()]},
      {"stream", true}};
  body["stream_options"]["include_usage"] = true;
  body.update(parse_json(serve.sampling));
  if (serve.is_chat()) {
    body["messages"] = Json::array({{{"role", "user"}, {"content", sample.prompt}}});
    body["max_completion_tokens"] = sample.output_tokens;
    if (body.contains("logprobs"))
      body["top_logprobs"] = Json(std::exchange(body["logprobs"], true));
  } else {
    body["prompt"] = sample.prompt;
    body["max_tokens"] = sample.output_tokens;
  }
  if (serve.ignore_eos || serve.dataset.chosen() == DatasetOptions::Name::random)
    body["ignore_eos"] = true;
  body.update(parse_json(serve.extra_body));
  return dump_json(body);
}

// Fills in whichever of the model and its served name is missing.
void identify_model(ServeOptions& serve) {
  std::string& model = serve.source.model;
  if (!model.empty()) {
    if (serve.served_model_name.empty()) serve.served_model_name = model;
    return;
  }
  const Target list = target_of(serve, serve.base_url.ends_with("/v1") ? "/models" : "/v1/models");
  const std::optional<ListedModel> first = fetch_first_model(list);
  if (!first) throw Error("{} lists no model: name one with --model", list.url);
  model = first->root.empty() ? first->id : first->root;
  if (serve.served_model_name.empty()) serve.served_model_name = first->id;
}

void wait_for_server(ServeOptions& serve) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + Seconds(serve.ready_timeout_seconds);
  for (bool is_first_try = true;; is_first_try = false) {
    try {
      identify_model(serve);
      if (serve.ready_timeout_seconds == 0) return;
      const Target target = target_of(serve, serve.endpoint);
      const Call probe{request_body(serve, {.prompt = "Hello", .output_tokens = 1}, 0)};
      const std::string error = send_calls(target, {&probe, 1}, 1).replies.front().error;
      if (error.empty()) return;
      throw Error("{}: {}", target.url, error);
    } catch (const Error& error) {
      if (Clock::now() >= deadline) throw;
      if (is_first_try) log::info("Waiting for {}", error.what());
      std::this_thread::sleep_for(std::chrono::milliseconds(250));
    }
  }
}

Tokenizer load_tokenizer(const SourceOptions& source) {
  try {
    return Tokenizer(
        open_source(source, source.tokenizer, source.tokenizer_revision).fetch_tokenizer());
  } catch (const Error& error) {
    throw Error("cannot load the tokenizer (--tokenizer names another): {}", error.what());
  }
}

fs::path result_path(const ServeOptions& serve, const std::string& date) {
  if (!serve.save_result && !serve.append_result) return {};
  if (!serve.result_filename.empty()) return fs::path(serve.result_folder) / serve.result_filename;
  const ReportOptions& report = serve.report;
  const std::string rate = std::isinf(report.request_rate) ? "inf" : dump_json(report.request_rate);
  const std::string concurrency =
      report.max_concurrency ? fmt::format("-concurrency{}", *report.max_concurrency) : "";
  const std::string model = (fs::path(serve.source.model) / "").parent_path().filename();
  return fs::path(serve.result_folder) /
         fmt::format("{}-{}qps{}-{}-{}.json",
                     serve.label.empty() ? serve.backend_name() : serve.label, rate, concurrency,
                     model, date);
}

Json describe_run(const ServeOptions& serve, const std::string& date) {
  const auto or_infinite = [](double value) {
    return std::isinf(value) ? Json("inf") : Json(value);
  };
  const ReportOptions& report = serve.report;
  Json result = {{"date", date},
                 {"endpoint_type", serve.backend_name()},
                 {"backend", serve.backend_name()},
                 {"label", serve.label.empty() ? Json() : Json(serve.label)},
                 {"model_id", serve.source.model},
                 {"tokenizer_id", serve.source.tokenizer},
                 {"num_prompts", serve.dataset.prompts}};
  for (const auto& [key, value] : serve.metadata) result[key] = value;
  result["request_rate"] = or_infinite(report.request_rate);
  result["burstiness"] = or_infinite(serve.burstiness);
  result["max_concurrency"] = report.max_concurrency ? Json(*report.max_concurrency) : Json();
  return result;
}

Load send_samples(const ServeOptions& serve, std::span<const Sample> samples) {
  const std::vector<double> arrivals =
      draw_arrivals(samples.size(), serve.report.request_rate, serve.burstiness, serve.seed);
  std::vector<Call> calls(samples.size());
  for (size_t i = 0; i < calls.size(); ++i)
    calls[i] = {request_body(serve, samples[i], i), arrivals[i]};

  const Target target = target_of(serve, serve.endpoint);
  const auto send = [&](const std::string& name, std::span<const Call> batch) {
    auto progress = start_progress(name, batch.size(), !serve.disable_progress);
    return send_calls(target, batch, serve.report.max_concurrency, progress ? &*progress : nullptr);
  };
  log::info("Sending {} requests for {} to {}", calls.size(), serve.served_model_name, target.url);
  send("Warm-up requests", std::vector<Call>(serve.warmups, {calls.front().body}));
  return send("Requests", calls);
}

void count_where_server_did_not(Load& load, std::span<const Sample> samples,
                                const Tokenizer& tokenizer) {
  for (size_t i = 0; i < samples.size(); ++i) {
    Reply& reply = load.replies[i];
    if (!reply.prompt_tokens) reply.prompt_tokens = samples[i].prompt_tokens;
    if (!reply.output_tokens) reply.output_tokens = tokenizer.encode(reply.text, false).size();
  }
}

}  // namespace

int run_serve(std::span<const std::string> arguments) {
  auto serve = read_serve_flags(arguments);
  if (!serve) return 0;
  raise_open_file_limit();
  wait_for_server(*serve);
  if (serve->source.tokenizer.empty()) serve->source.tokenizer = serve->source.model;
  const std::string date = fmt::format("{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  const ResultFile file(result_path(*serve, date));

  const Tokenizer tokenizer = load_tokenizer(serve->source);
  const std::vector<Sample> samples = draw_samples(serve->dataset, tokenizer, serve->seed);
  Load load = send_samples(*serve, samples);
  count_where_server_did_not(load, samples, tokenizer);

  Json result = describe_run(*serve, date);
  log::flush();
  fmt::print("{}", report_load(load, serve->report, result));
  if (result["failed"] != 0) fmt::print("Why requests failed:\n{}", explain_failures(load));
  std::fflush(stdout);
  if (serve->append_result) {
    file.append_line(result);
  } else {
    file.write(result);
  }
  if (result["completed"] == 0) throw Error("every request failed");
  return 0;
}

}  // namespace tokenmill::bench
