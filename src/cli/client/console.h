#pragma once

#include <csignal>
#include <optional>
#include <string>

// The keyboard's side of the terminal clients.
namespace tokenmill {

bool is_interactive();

// The next line that is not blank, or nothing at the end of the input. A terminal gets a prompt,
// line editing and history.
std::optional<std::string> read_line();

// While one exists, Ctrl-C is noted instead of ending the process.
class InterruptTrap {
 public:
  InterruptTrap();
  InterruptTrap(const InterruptTrap&) = delete;
  InterruptTrap& operator=(const InterruptTrap&) = delete;
  ~InterruptTrap();

  static bool has_sprung();

 private:
  struct sigaction previous_{};
};

}  // namespace tokenmill
