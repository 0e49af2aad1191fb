#include "server/triton/http_bodies.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <utility>

#include "base/json.h"
#include "base/strings.h"
#include "server/handlers.h"
#include "server/triton/tensors.h"

namespace tokenmill::triton {
namespace {

std::string decompress(std::string& packed, size_t max_bytes) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit2(&stream, kGzipOrZlib) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);
  std::string body;
  std::array<Bytef, 16384> chunk{};
  for (int status = Z_OK; status != Z_STREAM_END;) {
    stream.next_out = chunk.data();
    stream.avail_out = chunk.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      throw InvalidRequest("", "The body is not compressed as its Content-Encoding says.");
    }
    body.append(chunk.data(), stream.next_out);
    if (body.size() > max_bytes) {
      throw InvalidRequest("", "Decompressed, the body exceeds {} bytes (--http-max-input-size).",
                           max_bytes);
    }
  }
  return body;
}

void sort_keys(const Field& object, InferRequest& request, Json::object_t& parameters) {
  if (!object) return;
  for (const auto& [key, value] : object.object()->items()) {
    const bool is_envelope = object.path().empty() && (key == "id" || key == "parameters");
    if (const TensorSpec* spec = find_input(key)) {
      if (!value.is_null()) request.inputs.push_back(tensor_from_json(*spec, object[key]));
    } else if (!is_envelope) {
      parameters.emplace_back(key, value);
    }
  }
}

void refuse_shared_memory(const Field& tensor) {
  if (const Field region = tensor["parameters"]["shared_memory_region"]) {
    throw InvalidRequest(region.path(), "Tensors in shared memory are not supported.");
  }
}

Tensor read_input(const Field& input, std::string_view& raw) {
  refuse_shared_memory(input);
  Tensor tensor{input["name"].as<std::string>(), input["datatype"].as<std::string>()};
  for (const int length : input["shape"].as<std::vector<int>>()) tensor.shape.push_back(length);
  const TensorSpec* spec = find_input(tensor.name);
  if (const Field size = input["parameters"]["binary_data_size"]) {
    const auto bytes = size.as<int64_t>();
    if (bytes < 0 || bytes > std::ssize(raw)) {
      size.refuse(fmt::format("at most the {} bytes that are left of the body", raw.size()));
    }
    tensor.data = raw.substr(0, bytes);
    raw.remove_prefix(bytes);
  } else if (spec != nullptr && spec->datatype == tensor.datatype) {
    tensor.data = tensor_from_json(*spec, input["data"]).data;
  }
  return tensor;
}

Json envelope(const InferResponse& response) {
  Json body = Json::object();
  if (!response.id.empty()) body["id"] = response.id;
  body["model_name"] = response.model.name;
  body["model_version"] = response.model.version;
  return body;
}

}  // namespace

std::string take_body(http::Request& request, size_t max_bytes) {
  std::string body = std::exchange(request.body, {});
  const std::string_view encoding = request.header("Content-Encoding").value_or("identity");
  if (encoding == "gzip" || encoding == "deflate") return decompress(body, max_bytes);
  if (encoding == "identity") return body;
  throw InvalidRequest("", "Content-Encoding must be gzip or deflate, not '{:.40}'.", encoding);
}

InferRequest read_generate_body(std::string_view body, int max_depth) {
  const Json json = parse_body(body, max_depth);
  const Field all(&json);
  InferRequest request{.id = all["id"].value_or<std::string>("")};
  Json::object_t parameters;
  sort_keys(all, request, parameters);
  sort_keys(all["parameters"], request, parameters);
  request.parameters = dump_json(std::move(parameters));
  return request;
}

std::string write_generate_body(const InferResponse& response) {
  Json body = envelope(response);
  for (const Tensor& output : response.outputs) {
    Json values = tensor_to_json(output);
    body[output.name] = values.size() == 1 ? std::move(values.front()) : std::move(values);
  }
  return dump_json(body);
}

InferRequest read_infer_body(std::string_view body, std::optional<std::string_view> json_length,
                             int max_depth, std::set<std::string>& binary_outputs) {
  const auto length = json_length ? parse_number<size_t>(*json_length) : body.size();
  if (!length || *length > body.size()) {
    throw InvalidRequest("", "{} must be a number within the body's size.", kJsonLengthHeader);
  }
  const Json json = parse_body(body.substr(0, *length), max_depth);
  std::string_view raw = body.substr(*length);
  const Field all(&json);
  InferRequest request{.id = all["id"].value_or<std::string>("")};
  if (const Json* parameters = all["parameters"].object()) {
    request.parameters = dump_json(*parameters);
  }
  const Field inputs = all["inputs"];
  for (size_t i = 0; i < inputs.size(); ++i) {
    request.inputs.push_back(read_input(inputs.item(i), raw));
  }
  if (!raw.empty())
    throw InvalidRequest("", "{} bytes of the body belong to no input.", raw.size());

  const bool all_are_binary = all["parameters"]["binary_data_output"].value_or(false);
  for (const TensorSpec& spec : kOutputs) {
    if (all_are_binary) binary_outputs.emplace(spec.name);
  }
  const Field outputs = all["outputs"];
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Field output = outputs.item(i);
    refuse_shared_memory(output);
    const std::string& name = request.outputs.emplace_back(output["name"].as<std::string>());
    binary_outputs.erase(name);
    if (output["parameters"]["binary_data"].value_or(all_are_binary)) binary_outputs.insert(name);
  }
  return request;
}

http::Response write_infer_response(const InferResponse& response,
                                    const std::set<std::string>& binary_outputs) {
  Json body = envelope(response);
  Json& outputs = body["outputs"] = Json::array();
  std::string raw;
  for (const Tensor& tensor : response.outputs) {
    Json& output = outputs.emplace_back(
        Json{{"name", tensor.name}, {"datatype", tensor.datatype}, {"shape", tensor.shape}});
    if (binary_outputs.contains(tensor.name)) {
      output["parameters"] = {{"binary_data_size", tensor.data.size()}};
      raw += tensor.data;
    } else {
      output["data"] = tensor_to_json(tensor);
    }
  }
  std::string json = dump_json(body);
  if (raw.empty()) return http::json_response(std::move(json));
  return {.content_type = "application/octet-stream",
          .body = json + raw,
          .headers = {{kJsonLengthHeader, std::to_string(json.size())}}};
}

}  // namespace tokenmill::triton
