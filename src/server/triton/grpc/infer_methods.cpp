#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "inference.pb.h"
#include "server/triton/grpc/methods.h"
#include "server/triton/grpc/parsing.h"

namespace tokenmill::triton {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using inference::ModelInferResponse;

enum class Mode : uint8_t { unary, stream, stream_until_error };

nlohmann::json to_json(const InferParameter& parameter) {
  if (parameter.has_bool_param()) return parameter.bool_param();
  if (parameter.has_int64_param()) return parameter.int64_param();
  if (parameter.has_uint64_param()) return parameter.uint64_param();
  if (parameter.has_double_param()) return parameter.double_param();
  if (parameter.has_string_param()) return parameter.string_param();
  return nullptr;
}

std::string to_raw(const inference::InferTensorContents& contents) {
  std::string data(contents.bool_contents().begin(), contents.bool_contents().end());
  for (const std::string& element : contents.bytes_contents()) append_bytes_element(data, element);
  return data;
}

std::optional<Failure> find_fault(const ModelInferRequest& message) {
  const auto is_in_shared_memory = [](const auto& tensor) {
    return tensor.parameters().contains("shared_memory_region");
  };
  if (std::ranges::any_of(message.inputs(), is_in_shared_memory) ||
      std::ranges::any_of(message.outputs(), is_in_shared_memory)) {
    return Failure{Failure::Code::unsupported, "Tensors in shared memory are not supported."};
  }
  const int raw = message.raw_input_contents_size();
  if (raw == 0 || raw == message.inputs_size()) return std::nullopt;
  return Failure{.message = "The request has " + std::to_string(message.inputs_size()) +
                            " inputs, but " + std::to_string(raw) + " raw_input_contents."};
}

InferRequest to_request(ModelInferRequest& message) {
  nlohmann::json parameters = nlohmann::json::object();
  for (const auto& [name, value] : message.parameters()) parameters[name] = to_json(value);
  InferRequest request{.id = message.id(), .parameters = parameters.dump()};
  const bool is_raw = message.raw_input_contents_size() > 0;
  for (int i = 0; const inference::InferTensor& input : message.inputs()) {
    request.inputs.push_back(
        {input.name(),
         input.datatype(),
         {input.shape().begin(), input.shape().end()},
         is_raw ? std::move(*message.mutable_raw_input_contents(i++)) : to_raw(input.contents())});
  }
  for (const auto& output : message.outputs()) request.outputs.push_back(output.name());
  return request;
}

void fill(ModelInferResponse& message, const InferResponse& response) {
  message.set_model_name(response.model.name);
  message.set_model_version(response.model.version);
  message.set_id(response.id);
  for (const Tensor& tensor : response.outputs) {
    inference::InferTensor& output = *message.add_outputs();
    output.set_name(tensor.name);
    output.set_datatype(tensor.datatype);
    output.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    message.add_raw_output_contents(tensor.data);
  }
}

class CallResponder final : public Responder {
 public:
  CallResponder(const std::shared_ptr<Call>& call, uint64_t request, Mode mode,
                const ModelInferRequest& message)
      : call_(call),
        request_(request),
        mode_(mode),
        empty_{{message.model_name(), message.model_version()}, message.id()} {}

  bool takes_stream() const override { return mode_ != Mode::unary; }

  void send(const InferResponse& response) override { write(response, ""); }

  void fail(const Failure& failure) override {
    if (mode_ == Mode::stream) return write(empty_, failure.message);
    if (const auto call = call_.lock()) call->close(to_status(failure));
  }

  size_t unsent_bytes() const override {
    const auto call = call_.lock();
    return call ? call->unsent_bytes() : 0;
  }

  void on_cancel(std::function<void()> cancel) override {
    const auto call = call_.lock();
    call ? call->on_cancel(request_, std::move(cancel)) : cancel();
  }

 private:
  void write(const InferResponse& response, const std::string& error) {
    const auto call = call_.lock();
    if (!call) return;
    inference::ModelStreamInferResponse streamed;
    ModelInferResponse& message = *streamed.mutable_infer_response();
    fill(message, response);
    if (mode_ == Mode::unary) {
      call->write(message.SerializeAsString());
    } else {
      (*message.mutable_parameters())["triton_final_response"].set_bool_param(response.is_final);
      streamed.set_error_message(error);
      call->write(streamed.SerializeAsString());
    }
    if (response.is_final) call->end_request(request_);
  }

  std::weak_ptr<Call> call_;
  uint64_t request_;
  Mode mode_;
  InferResponse empty_;  // tells the client which request an error is about
};

Call::Reader infer_reader(Service& service, Mode mode) {
  return [&service, mode](const std::shared_ptr<Call>& call, uint64_t request,
                          const std::string& bytes) {
    const auto message = std::make_shared<ModelInferRequest>();
    const bool is_readable = parse_request(bytes, *message);
    if (!is_readable) message->Clear();
    const auto responder = std::make_shared<CallResponder>(call, request, mode, *message);
    if (!is_readable) {
      return responder->fail(
          {.message = "The message is no ModelInferRequest, or has too many fields."});
    }
    if (const auto fault = find_fault(*message)) return responder->fail(*fault);
    service.infer(
        {message->model_name(), message->model_version()}, bytes.size(),
        [message] { return to_request(*message); }, responder);
  };
}

}  // namespace

void serve_infer(Call& call, Service& service) {
  call.read_one(infer_reader(service, Mode::unary));
}

void serve_stream_infer(Call& call, Service& service) {
  const GrpcSettings::Metadata::value_type strict{"triton_grpc_error", "true"};
  const bool is_strict = std::ranges::count(call.metadata(), strict) > 0;
  call.read_all(infer_reader(service, is_strict ? Mode::stream_until_error : Mode::stream));
}

}  // namespace tokenmill::triton
