#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/options/table.h"
#include "server/triton/repository.h"

namespace tokenmill::triton {

// Triton's switches take a value.
enum class Switch : uint8_t { off, on };

struct PortFlags {
  int port = 0;
  std::optional<Switch> is_allowed;
  std::string address;
};

// The values of Triton's own flags.
struct Flags {
  RepositorySettings repository;
  Switch exit_on_error = Switch::on;
  Switch strict_readiness = Switch::on;
  std::string config_name;
  std::optional<int> max_threads;

  PortFlags http{8000};
  PortFlags grpc{8001};
  PortFlags metrics{8002};
  PortFlags openai{9000};
  int64_t max_input_bytes = int64_t{64} << 20;
  Seconds exit_timeout{30};

  Switch grpc_tls = Switch::off;
  Switch grpc_mutual_tls = Switch::off;
  std::string grpc_certificate;
  std::string grpc_key;
  std::string grpc_authorities;
  std::map<std::string, int> grpc_arguments;

  std::string tokenizer;
  std::string lora_separator;
  std::optional<int> default_max_tokens;

  int log_verbose = 0;
  Switch log_info = Switch::on;
  Switch log_warning = Switch::on;
  log::Format log_format = log::Format::text;
};

// Their rows. `flags` must outlive them.
options::Table own_rows(Flags& flags);

// Those of `serve` that make sense for a whole repository.
options::Table inherited_rows();

}  // namespace tokenmill::triton
