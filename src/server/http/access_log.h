#pragma once

#include <string_view>

#include "server/http/request_parser.h"
#include "server/http/transport.h"

namespace tokenmill::http {

// The line for one answer, unless the settings leave it out.
void log_access(const TransportSettings& settings, std::string_view client,
                const RequestParser& request, int status);

}  // namespace tokenmill::http
