#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "server/http/message.h"

// OpenAI's batch format: a JSON object on each line, in and out.
namespace tokenmill::batch {

// One line of the input. It either can be sent, or has its refusal.
struct Job {
  size_t line = 0;
  std::string custom_id = "null";  // As JSON.
  std::string path;
  std::string body;
  std::optional<http::Response> refusal;
};

// The lines of a file or URL, or of standard input for "-", without the blank ones. Throws Error
// if it cannot be read, or has lines but not one request.
std::vector<Job> read_jobs(const std::string& source, int max_json_depth);

// The line of the output for `job`, with its line break.
std::string result_row(const Job& job, const http::Response& response);

}  // namespace tokenmill::batch
