#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/message.h"

namespace tokenmill::http {

// Turns a connection's bytes into one request.
class RequestParser {
 public:
  enum class Progress { in_head, in_body, complete, failed };

  RequestParser(size_t max_header_bytes, size_t max_body_bytes);
  ~RequestParser();

  // Consumes what it can from the front of `input`.
  Progress feed(std::string& input);

  // Known once the head is in.
  bool is_http_1_0() const;
  bool wants_keep_alive() const;
  bool expects_continue() const;
  bool is_head_request() const;
  std::string path() const;

  size_t body_bytes() const;

  // For the access log: no query, which may hold a key.
  std::string request_line() const;

  // As much as has arrived. The body moves out.
  Request take_request();
  const Response& failure() const { return failure_; }

 private:
  struct Beast;

  size_t max_header_bytes_;
  size_t max_body_bytes_;
  std::unique_ptr<Beast> beast_;
  Response failure_;
};

// "Not Found" for 404.
std::string_view reason_phrase(int status);

}  // namespace tokenmill::http
