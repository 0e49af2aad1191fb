#include "server/http/request_parser.h"

#include <fmt/core.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include "base/ascii.h"

namespace tokenmill::http {

namespace wire = boost::beast::http;

struct RequestParser::Beast : wire::request_parser<wire::string_body> {};

RequestParser::RequestParser(size_t max_header_bytes, size_t max_body_bytes)
    : max_header_bytes_(max_header_bytes),
      max_body_bytes_(max_body_bytes),
      beast_(std::make_unique<Beast>()) {
  beast_->header_limit(max_header_bytes);
  beast_->body_limit(max_body_bytes);
}

RequestParser::~RequestParser() = default;

RequestParser::Progress RequestParser::feed(std::string& input) {
  // Some clients send an empty line after a body.
  if (!beast_->got_some()) input.erase(0, input.find_first_not_of("\r\n"));
  boost::system::error_code error;
  size_t used = 0;
  while (!error && used < input.size() && !beast_->is_done()) {
    used += beast_->put(boost::asio::buffer(input) + used, error);
  }
  input.erase(0, used);

  if (beast_->is_done()) return Progress::complete;
  const bool incomplete = !error || error == wire::error::need_more;
  if (incomplete && input.size() <= max_header_bytes_) {
    return beast_->is_header_done() ? Progress::in_body : Progress::in_head;
  }
  if (error == wire::error::body_limit) {
    failure_ = error_response(
        413,
        fmt::format("The request body is larger than the limit of {} bytes (--max-body-bytes).",
                    max_body_bytes_));
  } else if (incomplete || error == wire::error::header_limit) {
    failure_ = error_response(
        431, fmt::format("The headers are larger than the limit of {} bytes.", max_header_bytes_));
  } else {
    failure_ = error_response(400, fmt::format("Malformed HTTP request: {}.", error.message()));
  }
  return Progress::failed;
}

bool RequestParser::is_http_1_0() const { return beast_->get().version() == 10; }

bool RequestParser::wants_keep_alive() const { return beast_->keep_alive(); }

bool RequestParser::expects_continue() const {
  return !is_http_1_0() && equal_ignoring_case(beast_->get()[wire::field::expect], "100-continue");
}

bool RequestParser::is_head_request() const { return beast_->get().method() == wire::verb::head; }

std::string RequestParser::path() const { return path_of_target(beast_->get().target()); }

size_t RequestParser::body_bytes() const { return beast_->get().body().size(); }

std::string RequestParser::request_line() const {
  const std::string_view method = beast_->get().method_string();
  const std::string_view target = beast_->get().target();
  return fmt::format("{:.20} {:.200} HTTP/1.{}", method, target.substr(0, target.find('?')),
                     is_http_1_0() ? 0 : 1);
}

Request RequestParser::take_request() {
  auto& message = beast_->get();
  Request request{
      .method = message.method_string(), .path = path(), .body = std::move(message.body())};
  const std::string_view target = message.target();
  if (const size_t mark = target.find('?'); mark != target.npos) {
    request.query = target.substr(mark + 1);
  }
  for (const auto& field : message)
    request.headers.emplace_back(field.name_string(), field.value());
  return request;
}

std::string_view reason_phrase(int status) {
  return wire::obsolete_reason(static_cast<wire::status>(status));
}

}  // namespace tokenmill::http
