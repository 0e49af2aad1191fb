#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "server/triton/protocol.h"

// All that needs gRPC or protobuf is in a library of its own, built from grpc/. Loading those two
// takes time and memory that no other command should pay. The library uses nothing of the program
// but these headers, and no exception leaves it.
namespace tokenmill::triton {

struct GrpcSettings {
  std::string address;  // HOST:PORT
  int max_message_bytes = 0;
  std::map<std::string, int> channel_arguments;

  // PEM text. Without a certificate there is no TLS, and with authorities clients need one too.
  std::string certificate;
  std::string private_key;
  std::string client_authorities;

  using Metadata = std::vector<std::pair<std::string, std::string>>;
  std::function<bool(const Metadata&)> admits;  // Not asked for health checks.
};

// Serves on threads of its own.
class GrpcServer {
 public:
  virtual ~GrpcServer() = default;

  // What the standard health service says.
  virtual void set_ready(bool is_ready) = 0;
  // Gives the calls under way up to `grace` to end, and closes.
  virtual void stop(std::chrono::milliseconds grace) = 0;
};

struct ParsedConfig {
  std::string json;                  // Every field, in protobuf's mapping.
  std::map<std::string, int> lines;  // Of the outermost keys, from 1.
  std::string error;                 // Empty unless the text is faulty.
  int error_line = 0;                // 0 if unknown.
};

class GrpcModule {
 public:
  virtual ~GrpcModule() = default;

  // Where the two libraries' own messages go, instead of standard error.
  virtual void set_log(void (*write)(const std::string& message)) = 0;

  virtual ParsedConfig parse_config_text(const std::string& text) const = 0;
  virtual ParsedConfig parse_config_json(const std::string& json) const = 0;

  // Null if it cannot listen. `service` must outlive the server.
  virtual std::unique_ptr<GrpcServer> serve(const GrpcSettings& settings, Service& service) = 0;
};

// Loads the library, once. Throws Error.
GrpcModule& grpc_module();

}  // namespace tokenmill::triton
