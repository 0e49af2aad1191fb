#include "cli/bench/serve_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/json.h"
#include "cli/bench/distribution.h"

namespace tokenmill::bench {
namespace {

using Times = std::vector<double>;

constexpr size_t kMostCausesShown = 10;

Times time_per_output_token(const Reply& reply) {
  if (*reply.output_tokens < 2) return {};
  return {(reply.latency() - reply.time_to_first_token()) / (*reply.output_tokens - 1)};
}

struct Metric {
  const char* key;
  const char* name;
  const char* title;
  Times (*seconds_in)(const Reply&);
};

constexpr std::array kMetrics = {
    Metric{"ttft", "TTFT", "Time to First Token",
           [](const Reply& reply) { return Times{reply.time_to_first_token()}; }},
    Metric{"tpot", "TPOT", "Time per Output Token (excl. 1st token)", time_per_output_token},
    Metric{"itl", "ITL", "Inter-token Latency", [](const Reply& reply) { return reply.gaps(); }},
    Metric{"e2el", "E2EL", "End-to-end Latency",
           [](const Reply& reply) { return Times{reply.latency()}; }},
};

bool is_within(const Reply& reply, const std::map<std::string, double>& limits) {
  return std::ranges::all_of(kMetrics, [&](const Metric& metric) {
    const auto limit = limits.find(metric.key);
    const auto is_late = [&](double seconds) { return 1000 * seconds > limit->second; };
    return limit == limits.end() || std::ranges::none_of(metric.seconds_in(reply), is_late);
  });
}

class Report {
 public:
  Report(const Load& load, const ReportOptions& options, Json& result)
      : load_(load), options_(options), result_(result) {
    for (const Reply& reply : load.replies) {
      if (reply.error.empty()) successes_.push_back(&reply);
    }
  }

  std::string write() {
    text_ = fmt::format("{:=^50}\n", " Serving Benchmark Result ");
    add_requests();
    add_throughput();
    for (const Metric& metric : kMetrics) {
      if (std::ranges::count(options_.metrics, metric.key) > 0) add_metric(metric);
    }
    if (options_.detailed) add_details();
    return text_ + fmt::format("{:=^50}\n", "");
  }

 private:
  void show(const std::string& label, const Json& value) {
    const std::string figure =
        value.is_number_float() ? fmt::format("{:.2f}", value.get<double>()) : value.dump();
    text_ += fmt::format("{:<40} {}\n", label + ":", figure);
  }

  void add(const std::string& label, const std::string& key, const Json& value) {
    show(label, value);
    result_[key] = value;
  }

  void add_requests() {
    add("Successful requests", "completed", successes_.size());
    add("Failed requests", "failed", load_.replies.size() - successes_.size());
    if (options_.max_concurrency) show("Maximum request concurrency", *options_.max_concurrency);
    if (std::isfinite(options_.request_rate)) {
      show("Request rate configured (RPS)", options_.request_rate);
    }
    add("Benchmark duration (s)", "duration", load_.seconds);
  }

  void add_throughput() {
    int64_t input = 0;
    int64_t output = 0;
    int64_t good = 0;
    for (const Reply* reply : successes_) {
      input += *reply->prompt_tokens;
      output += *reply->output_tokens;
      good += is_within(*reply, options_.goodput_limits) ? 1 : 0;
    }
    const double seconds = load_.seconds;
    add("Total input tokens", "total_input_tokens", input);
    add("Total generated tokens", "total_output_tokens", output);
    add("Request throughput (req/s)", "request_throughput", successes_.size() / seconds);
    result_["request_goodput"] = nullptr;
    if (!options_.goodput_limits.empty())
      add("Request goodput (req/s)", "request_goodput", good / seconds);
    add("Output token throughput (tok/s)", "output_throughput", output / seconds);
    add("Peak output token throughput (tok/s)", "max_output_tokens_per_s", busiest_second());
    add("Peak concurrent requests", "max_concurrent_requests", peak_concurrency());
    add("Total token throughput (tok/s)", "total_token_throughput", (input + output) / seconds);
  }

  // A chunk may hold several tokens, so a reply's tokens are spread over its chunks.
  double busiest_second() const {
    std::vector<double> tokens(static_cast<size_t>(load_.seconds) + 1);
    for (const Reply* reply : successes_) {
      const double per_chunk = static_cast<double>(*reply->output_tokens) / reply->chunks.size();
      for (const double time : reply->chunks) tokens.at(static_cast<size_t>(time)) += per_chunk;
    }
    return std::round(std::ranges::max(tokens));
  }

  int peak_concurrency() const {
    std::map<double, int> changes;
    for (const Reply* reply : successes_) {
      ++changes[reply->sent];
      --changes[reply->chunks.back()];
    }
    int running = 0;
    int peak = 0;
    for (const auto& [time, change] : changes) peak = std::max(peak, running += change);
    return peak;
  }

  void add_metric(const Metric& metric) {
    Times milliseconds;
    for (const Reply* reply : successes_) {
      for (const double seconds : metric.seconds_in(*reply)) milliseconds.push_back(1000 * seconds);
    }
    const Distribution times(std::move(milliseconds));
    const auto add_figure = [&](std::string_view label, std::string_view key, double value) {
      add(fmt::format("{} {} (ms)", label, metric.name), fmt::format("{}_{}_ms", key, metric.key),
          value);
    };
    text_ += fmt::format("{:-^50}\n", metric.title);
    add_figure("Mean", "mean", times.mean());
    add_figure("Median", "median", times.percentile(50));
    result_[fmt::format("std_{}_ms", metric.key)] = times.deviation();
    for (const double percent : options_.percentiles) {
      add_figure(fmt::format("P{}", percent), fmt::format("p{}", percent),
                 times.percentile(percent));
    }
  }

  void add_details() {
    for (const Reply& reply : load_.replies) {
      result_["input_lens"].push_back(*reply.prompt_tokens);
      result_["output_lens"].push_back(reply.error.empty() ? *reply.output_tokens : 0);
      result_["start_times"].push_back(reply.sent);
      result_["ttfts"].push_back(reply.time_to_first_token());
      result_["itls"].push_back(reply.gaps());
      result_["generated_texts"].push_back(reply.text);
      result_["errors"].push_back(reply.error);
    }
  }

  const Load& load_;
  const ReportOptions& options_;
  Json& result_;
  std::vector<const Reply*> successes_;
  std::string text_;
};

}  // namespace

std::string report_load(const Load& load, const ReportOptions& options, Json& result) {
  return Report(load, options, result).write();
}

std::string explain_failures(const Load& load) {
  std::map<std::string_view, int> counts;
  for (const Reply& reply : load.replies) {
    if (!reply.error.empty()) ++counts[reply.error];
  }
  std::vector<std::pair<std::string_view, int>> causes(counts.begin(), counts.end());
  std::ranges::sort(causes, {},
                    [](const auto& cause) { return std::pair(-cause.second, cause.first); });

  std::string text;
  for (const auto& [cause, count] :
       std::span(causes).first(std::min(causes.size(), kMostCausesShown))) {
    text += fmt::format("{:>6} x {}\n", count, cause);
  }
  if (causes.size() > kMostCausesShown) {
    text += fmt::format("  and {} more; --save-detailed records all\n",
                        causes.size() - kMostCausesShown);
  }
  return text;
}

}  // namespace tokenmill::bench
