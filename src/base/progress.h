#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tokenmill {

// Shows how far one task is on standard error: as a bar, or else as occasional log lines.
class Progress {
 public:
  // Puts an amount or a rate into words.
  using Describe = std::string (*)(double amount);

  Progress(std::string name, uint64_t total, uint64_t done, Describe describe, bool as_bar);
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
  Describe describe_;
  bool as_bar_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
};

// Such as "269.1 MB".
std::string format_size(double bytes);

}  // namespace tokenmill
