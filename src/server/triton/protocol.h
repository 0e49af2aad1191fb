#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The KServe v2 protocol as both of its transports, HTTP and gRPC, see it.
namespace tokenmill::triton {

struct Tensor {
  std::string name;
  std::string datatype;
  std::vector<int64_t> shape;
  std::string data;  // Raw and little-endian. Each BYTES element follows its length, in 4 bytes.
};

inline void append_bytes_element(std::string& data, std::string_view element) {
  const auto length = static_cast<uint32_t>(element.size());
  data.append(reinterpret_cast<const char*>(&length), sizeof length).append(element);
}

struct ModelName {
  std::string name;
  std::string version;  // Empty for the latest.
};

struct InferRequest {
  std::string id;
  std::string parameters = "{}";  // JSON
  std::vector<Tensor> inputs;
  std::vector<std::string> outputs;  // None for all.
};

struct InferResponse {
  ModelName model;
  std::string id;
  std::vector<Tensor> outputs;
  bool is_final = true;
};

struct Failure {
  enum class Code : uint8_t { invalid, not_found, unavailable, unsupported, internal };

  Code code = Code::invalid;
  std::string message;
};

// The way back to the client of one request. It ends with a final response or a failure. Any thread
// may call, and no call waits.
class Responder {
 public:
  virtual ~Responder() = default;

  // If not, it gets only a final response, which has the whole text.
  virtual bool takes_stream() const = 0;
  virtual void send(const InferResponse& response) = 0;
  virtual void fail(const Failure& failure) = 0;

  virtual size_t unsent_bytes() const = 0;
  // `cancel` runs if the client goes, or has gone, before the end.
  virtual void on_cancel(std::function<void()> cancel) = 0;
};

// Any call but inference.
struct Query {
  enum class Kind : uint8_t {
    server_live,
    server_ready,
    server_metadata,
    model_ready,
    model_metadata,
    model_config,
    model_statistics,
    index,
    load,
    unload,
  };

  Kind kind = Kind::server_live;
  ModelName model;
  bool only_ready = false;            // for the index
  std::optional<std::string> config;  // for a load: JSON that stands in for config.pbtxt
  bool brings_files = false;          // for a load
};

struct Answer {
  std::string json;  // With the fields of the gRPC reply.
  std::optional<Failure> failure;
};

// What the transports call, from their I/O threads. No call waits or throws.
class Service {
 public:
  virtual ~Service() = default;

  // `read` runs on a worker, and may throw InvalidRequest. `bytes` is the size of what it reads.
  virtual void infer(const ModelName& model, size_t bytes, std::function<InferRequest()> read,
                     std::shared_ptr<Responder> responder) = 0;

  // `receive` runs once, on any thread.
  virtual void ask(const Query& query, std::function<void(Answer)> receive) = 0;
};

}  // namespace tokenmill::triton
