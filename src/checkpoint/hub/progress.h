#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace tokenmill::hub {

// Shows one download on standard error: as a bar on a terminal, or else as occasional log lines.
// Small files pass in silence.
class Progress {
 public:
  Progress(std::string name, std::optional<uint64_t> total, uint64_t done, bool as_bar);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  void show();

  std::string name_;
  uint64_t total_;
  uint64_t done_at_start_;
  uint64_t done_;
  bool as_bar_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

// Such as "269.1 MB".
std::string format_size(double bytes);

}  // namespace tokenmill::hub
