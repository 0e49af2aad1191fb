#pragma once

#include <span>
#include <string>

#include "engine/options/options.h"

namespace tokenmill {

// The serve command. Once it has served, it ends the process instead of returning.
int serve(std::span<const std::string> arguments);

// Whether other machines could reach the server and would need no key or certificate.
bool is_open_to_network(const ServerOptions& options);

}  // namespace tokenmill
