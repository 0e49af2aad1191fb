#include "base/log.h"

#include <fmt/chrono.h>
#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <ctime>
#include <memory>
#include <mutex>
#include <string>

#include "base/json.h"
#include "base/log_format.h"

namespace tokenmill::log {
namespace {

constexpr size_t kQueuedLines = 4096;
constexpr std::array<std::string_view, 5> kLevelNames = {"debug", "info", "warning", "error",
                                                         "critical"};

// Writes past stdio, whose lock a blocked pipe would hold against exit(), and reports flushes.
class StandardErrorSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  void flush_through(spdlog::logger& logger) {
    std::unique_lock lock(flush_mutex_);
    const uint64_t ticket = ++flushes_asked_;
    logger.flush();
    flushed_.wait_for(lock, std::chrono::seconds(1), [&] { return flushes_done_ >= ticket; });
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    for (size_t done = 0; done < line.size();) {
      const ssize_t written = ::write(STDERR_FILENO, line.data() + done, line.size() - done);
      if (written < 0 && errno != EINTR) return;
      if (written > 0) done += written;
    }
  }

  void flush_() override {
    const std::lock_guard lock(flush_mutex_);
    ++flushes_done_;
    flushed_.notify_all();
  }

  std::mutex flush_mutex_;
  std::condition_variable flushed_;
  uint64_t flushes_asked_ = 0;
  uint64_t flushes_done_ = 0;
};

void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

struct Logger {
  Logger() { front->set_pattern("%v"); }

  std::atomic<Format> format = Format::text;
  std::shared_ptr<StandardErrorSink> sink = std::make_shared<StandardErrorSink>();
  std::shared_ptr<spdlog::details::thread_pool> writer =
      std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1, block_signals);
  std::shared_ptr<spdlog::async_logger> front = std::make_shared<spdlog::async_logger>(
      "tokenmill", sink, writer, spdlog::async_overflow_policy::overrun_oldest);
};

// Never destroyed: joining a writer that is stuck on a full pipe would hang the exit.
Logger& logger() {
  static auto* const instance = new Logger;
  return *instance;
}

spdlog::level::level_enum to_spdlog(Level level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

// A message may quote a client, who must not be able to forge a line or drive the terminal.
std::string text_line(std::string_view level, std::string_view message) {
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  std::string line = fmt::format("{:%Y-%m-%d %H:%M:%S} {:<7} ", fmt::localtime(now), level);
  for (const unsigned char byte : message) {
    if (byte == '\n') {
      line += "\\n";
    } else if ((byte < ' ' && byte != '\t') || byte == 0x7F) {
      line += fmt::format("\\x{:02x}", byte);
    } else {
      line += static_cast<char>(byte);
    }
  }
  return line;
}

std::string json_line(std::string_view level, std::string_view message, const Json& fields) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const int64_t milliseconds = now / std::chrono::milliseconds(1);
  const std::string time =
      fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z",
                  fmt::gmtime(static_cast<std::time_t>(milliseconds / 1000)), milliseconds % 1000);
  Json line = {{"time", time}, {"level", level}, {"message", message}};
  if (fields.is_object()) line.update(fields);
  return dump_json(line);
}

}  // namespace

void set_format(Format format) { logger().format = format; }

Format current_format() { return logger().format; }

void set_level(Level level) { logger().front->set_level(to_spdlog(level)); }

bool enabled(Level level) { return logger().front->should_log(to_spdlog(level)); }

void write(Level level, std::string_view message) { write(level, message, Json()); }

void write(Level level, std::string_view message, const Json& fields) {
  if (!enabled(level)) return;
  const std::string_view name = kLevelNames.at(static_cast<size_t>(level));
  const std::string line = current_format() == Format::json ? json_line(name, message, fields)
                                                            : text_line(name, message);
  logger().front->log(to_spdlog(level), spdlog::string_view_t(line.data(), line.size()));
}

void flush() { logger().sink->flush_through(*logger().front); }

}  // namespace tokenmill::log
