#pragma once

#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/bench/dataset.h"

namespace tokenmill::bench {

using Pairs = std::vector<std::pair<std::string, std::string>>;

struct ReportOptions {
  double request_rate = std::numeric_limits<double>::infinity();
  std::optional<int> max_concurrency;
  std::vector<std::string> metrics = {"ttft", "tpot", "itl", "e2el"};
  std::vector<double> percentiles = {99};
  std::map<std::string, double> goodput_limits;  // Milliseconds, by metric.
  bool detailed = false;
};

struct ServeOptions {
  enum class Backend { openai, vllm, openai_chat };

  Backend backend = Backend::openai;
  std::string base_url;  // Reading the flags fills in both.
  std::string endpoint;
  std::string host = "127.0.0.1";
  int port = 8000;
  std::string api_key;
  Pairs headers;
  bool insecure = false;
  double ready_timeout_seconds = 0;

  SourceOptions source;  // Without a model, the server is asked.
  std::string served_model_name;
  DatasetOptions dataset;
  int64_t seed = 0;

  double burstiness = 1;
  int warmups = 0;
  std::vector<std::string> adapters;
  bool ignore_eos = false;
  std::string sampling = "{}";  // Both are JSON objects, to be merged into each request.
  std::string extra_body = "{}";

  ReportOptions report;
  bool disable_progress = false;
  bool save_result = false;
  bool append_result = false;
  std::string result_folder;
  std::string result_filename;
  std::string label;
  Pairs metadata;

  bool is_chat() const {
    return endpoint.ends_with("chat/completions") || backend == Backend::openai_chat;
  }
  std::string backend_name() const;
};

// Nothing if it printed help instead. Throws UsageError.
std::optional<ServeOptions> read_serve_flags(std::span<const std::string> arguments);

}  // namespace tokenmill::bench
