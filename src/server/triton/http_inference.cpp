#include "server/triton/http_inference.h"

#include <utility>

#include "base/json.h"
#include "server/triton/http_bodies.h"

namespace tokenmill::triton {
namespace {

class HttpResponder final : public Responder {
 public:
  HttpResponder(InferenceRoute route, std::shared_ptr<http::Exchange> exchange)
      : route_(route), exchange_(std::move(exchange)) {}

  InferRequest read(size_t max_bytes, int max_depth) {
    http::Request& request = exchange_->request();
    const std::string body = take_body(request, max_bytes);
    if (route_ != InferenceRoute::infer) return read_generate_body(body, max_depth);
    return read_infer_body(body, request.header(kJsonLengthHeader), max_depth, binary_outputs_);
  }

  bool takes_stream() const override { return route_ == InferenceRoute::generate_stream; }

  void send(const InferResponse& response) override {
    if (takes_stream()) return send_event(write_generate_body(response), response.is_final);
    exchange_->respond(route_ == InferenceRoute::infer
                           ? write_infer_response(response, binary_outputs_)
                           : http::json_response(write_generate_body(response)));
  }

  void fail(const Failure& failure) override {
    http::Response error = failure_response(failure);
    is_open_ ? send_event(error.body, true) : exchange_->respond(std::move(error));
  }

  size_t unsent_bytes() const override { return exchange_->unsent_bytes(); }

  void on_cancel(std::function<void()> cancel) override {
    exchange_->on_disconnect(std::move(cancel));
  }

 private:
  void send_event(const std::string& json, bool is_last) {
    if (!std::exchange(is_open_, true)) exchange_->open_events();
    exchange_->send("data: " + json + "\n\n");
    if (is_last) exchange_->close_events();
  }

  InferenceRoute route_;
  std::shared_ptr<http::Exchange> exchange_;
  std::set<std::string> binary_outputs_;
  bool is_open_ = false;
};

int status_of(Failure::Code code) {
  switch (code) {
    using enum Failure::Code;
    case invalid:
      return 400;
    case not_found:
      return 404;
    case unavailable:
      return 503;
    case unsupported:
      return 501;
    case internal:
      break;
  }
  return 500;
}

}  // namespace

void serve_inference(InferenceRoute route, const ModelName& model,
                     const std::shared_ptr<http::Exchange>& exchange, Service& service,
                     const ServerOptions& options) {
  const auto responder = std::make_shared<HttpResponder>(route, exchange);
  const auto read = [responder, bytes = options.max_body_bytes, depth = options.max_json_depth] {
    return responder->read(bytes, depth);
  };
  service.infer(model, exchange->request().body.size(), read, responder);
}

http::Response failure_response(const Failure& failure) {
  return http::json_response(dump_json({{"error", failure.message}}), status_of(failure.code));
}

}  // namespace tokenmill::triton
