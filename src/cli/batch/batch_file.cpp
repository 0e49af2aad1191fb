#include "cli/batch/batch_file.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/ascii.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/strings.h"
#include "cli/client/reply.h"
#include "cli/client/transfer.h"
#include "frontend/json_fields.h"
#include "server/handlers.h"
#include "server/http/router.h"

namespace tokenmill::batch {
namespace {

constexpr long kDownloadSeconds = 3600;

std::string read_source(const std::string& source) {
  if (is_url(source)) return fetch({.url = source}, kDownloadSeconds);
  return read_text_file(source == "-" ? "/dev/stdin" : source);
}

// A file that is one JSON list, as json.dump writes it, becomes a line for each item.
std::string as_lines(std::string text) {
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  if (!trim(text).starts_with('[') || !Json::accept(text)) return text;
  std::string lines;
  for (const Json& item : parse_json(text)) lines += dump_json(item) + '\n';
  return lines;
}

void read_request(const Json& row, Job& job) {
  if (!row.is_object()) throw Error("A line must hold one JSON object.");
  const Field fields(&row);
  const Field id = fields["custom_id"];
  // Data frames write their row numbers as numbers.
  if (!id.json().is_string() && !id.json().is_number()) id.refuse("a string");
  job.custom_id = dump_json(id.json());
  const Field method = fields["method"];
  if (!equal_ignoring_case(trim(method.value_or<std::string>("POST")), "POST")) {
    method.refuse("POST");
  }
  job.path = http::route_path(http::path_of_target(trim(fields["url"].as<std::string>())), "");
  const Field body = fields["body"];
  if (body["stream"].value_or(false)) {
    throw InvalidRequest("body.stream", "'body.stream' must be false in a batch.");
  }
  job.body = dump_json(body.json());
}

Job read_job(std::string_view text, size_t line, int max_json_depth) {
  Job job{.line = line};
  try {
    read_request(parse_json(text, max_json_depth + 1), job);
  } catch (const InvalidRequest& error) {
    job.refusal = http::error_response(400, error.what(), error.field());
  } catch (const Error& error) {
    job.refusal = http::error_response(400, error.what());
  }
  return job;
}

void warn_of_repeated_ids(const std::vector<Job>& jobs) {
  std::unordered_map<std::string_view, size_t> lines;
  for (const Job& job : jobs) {
    if (job.refusal) continue;
    const auto [first, is_new] = lines.emplace(job.custom_id, job.line);
    if (is_new) continue;
    log::warning("Lines {} and {} have the same custom_id, {:.60}: tell their rows by their order",
                 first->second, job.line, job.custom_id);
    return;
  }
}

}  // namespace

std::vector<Job> read_jobs(const std::string& source, int max_json_depth) {
  const std::string text = as_lines(read_source(source));
  std::vector<Job> jobs;
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (!trim(line).empty()) jobs.push_back(read_job(line, number, max_json_depth));
  }
  const auto is_refused = [](const Job& job) { return job.refusal.has_value(); };
  if (!jobs.empty() && std::ranges::all_of(jobs, is_refused)) {
    throw Error(
        "{} holds no request. Each line must be a JSON object with custom_id, url and body. "
        "Line {}: {}",
        without_query(source), jobs.front().line, error_message(jobs.front().refusal->body));
  }
  if (jobs.empty()) log::warning("{} is empty", without_query(source));
  warn_of_repeated_ids(jobs);
  return jobs;
}

std::string result_row(const Job& job, const http::Response& response) {
  Json error;
  if (response.status != 200) {
    // OpenAI's readers look for error.message, and vLLM's for error.error.message.
    const Json body = parse_json(response.body);
    error = body["error"];
    error["line"] = job.line;
    error["error"] = body["error"];
  }
  const std::string id = random_hex_id();
  // The body is already JSON on one line, and may be large.
  return fmt::format(R"({{"id":"vllm-{0}","custom_id":{1},"response":{{"status_code":{2},)"
                     R"("request_id":"vllm-batch-{0}","body":{3}}},"error":{4}}})"
                     "\n",
                     id, job.custom_id, response.status, response.body, dump_json(error));
}

}  // namespace tokenmill::batch
