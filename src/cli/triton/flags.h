#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/triton/ports.h"
#include "server/triton/repository.h"

namespace tokenmill::triton {

struct ServerSettings {
  PortSettings ports;
  RepositorySettings repository;
  LoaderSettings loading;  // But for its functions.
};

// Nothing if it printed help instead. Throws UsageError.
std::optional<ServerSettings> read_server_settings(std::span<const std::string> arguments);

}  // namespace tokenmill::triton
