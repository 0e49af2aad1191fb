#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

// Lines go to standard error from a thread of their own, so no caller waits on a blocked pipe.
namespace tokenmill::log {

enum class Level { debug, info, warning, error, critical };

void set_level(Level level);
bool enabled(Level level);
void write(Level level, std::string_view message);

// Waits up to a second for queued lines. Call it before leaving the process.
void flush();

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  if (enabled(Level::debug)) write(Level::debug, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace tokenmill::log
