#include "server/http/access_log.h"

#include <string>

#include "base/json.h"
#include "base/log_format.h"

namespace tokenmill::http {

void log_access(const TransportSettings& settings, std::string_view client,
                const RequestParser& request, int status) {
  if (!settings.access_log) return;
  const bool is_routine =
      status < 400 && settings.is_routine && settings.is_routine(request.path());
  const log::Level level = is_routine ? log::Level::debug : log::Level::info;
  if (!log::enabled(level)) return;
  const std::string line = request.request_line();
  const std::string message =
      fmt::format("{} - \"{}\" {} {}", client, line, status, reason_phrase(status));
  if (log::current_format() == log::Format::text) return log::write(level, message);
  log::write(level, message,
             {{"client", client},
              {"method", line.substr(0, line.find(' '))},
              {"path", fmt::format("{:.200}", request.path())},
              {"status", status}});
}

}  // namespace tokenmill::http
