#pragma once

#include <functional>
#include <optional>

#include "server/triton/protocol.h"

namespace tokenmill::triton {

// Runs `action`, and returns what it throws as a client is to hear of it.
std::optional<Failure> failure_of(const std::function<void()>& action);

}  // namespace tokenmill::triton
