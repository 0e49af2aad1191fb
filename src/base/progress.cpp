#include "base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/log.h"

namespace tokenmill {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBarWidth = 20;

// A line that wraps cannot be drawn over.
void redraw(std::string line) {
  winsize window{};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  const size_t room = is_known ? window.ws_col - 1 : 79;
  if (line.size() > room) line.erase(0, line.size() - room);
  std::fprintf(stderr, "\r%s\033[K", line.c_str());
}

}  // namespace

Progress::Progress(std::string name, uint64_t total, uint64_t done, Describe describe, bool as_bar)
    : name_(std::move(name)),
      total_(total),
      done_at_start_(done),
      done_(done),
      describe_(describe),
      as_bar_(as_bar) {
  if (!as_bar_) return;
  log::flush();
  show();
}

Progress::~Progress() {
  if (as_bar_) std::fputc('\n', stderr);
}

void Progress::update(uint64_t done) {
  done_ = done;
  const bool is_due = Clock::now() - last_shown_ >= (as_bar_ ? 100ms : 10'000ms);
  if (is_due || (as_bar_ && done == total_)) show();
}

void Progress::show() {
  last_shown_ = Clock::now();
  const double seconds = std::max<double>(1e-3, (last_shown_ - start_) / 1.0s);
  const double rate = (done_ - std::min(done_, done_at_start_)) / seconds;
  const double share = std::min(1.0, static_cast<double>(done_) / total_);
  std::string status = fmt::format("{}% of {}, {}/s", static_cast<int>(100 * share),
                                   describe_(total_), describe_(rate));
  if (rate > 0 && done_ < total_) {
    const auto left = static_cast<uint64_t>((total_ - done_) / rate);
    status += fmt::format(", {}:{:02} left", left / 60, left % 60);
  }
  if (as_bar_) {
    const std::string filled(static_cast<size_t>(share * kBarWidth), '#');
    redraw(fmt::format("{} [{:<{}}] {}", name_, filled, kBarWidth, status));
  } else {
    log::info("{}: {}", name_, status);
  }
}

std::string format_size(double bytes) {
  if (bytes >= 1e9) return fmt::format("{:.2f} GB", bytes / 1e9);
  if (bytes >= 1e6) return fmt::format("{:.1f} MB", bytes / 1e6);
  return fmt::format("{:.0f} kB", bytes / 1e3);
}

}  // namespace tokenmill
