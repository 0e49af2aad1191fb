#include "cli/client/console.h"

#include <editline/readline.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <iostream>
#include <memory>

#include "base/strings.h"

namespace tokenmill {
namespace {

volatile std::sig_atomic_t was_interrupted = 0;

// libedit drops the characters that its locale lacks, and containers often set none.
void use_wide_characters() {
  std::setlocale(LC_CTYPE, "");
  if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
}

std::optional<std::string> edit_line() {
  use_wide_characters();
  rl_inhibit_completion = 1;  // A tab in pasted text is text.
  if (isatty(STDOUT_FILENO) != 1) rl_outstream = stderr;
  const std::unique_ptr<char, void (*)(void*)> line(readline("> "), std::free);
  if (!line) {
    std::fputc('\n', stderr);
    return std::nullopt;
  }
  if (*line != '\0') add_history(line.get());
  return line.get();
}

std::optional<std::string> read_piped_line() {
  std::string line;
  if (!std::getline(std::cin, line)) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

}  // namespace

bool is_interactive() { return isatty(STDIN_FILENO) == 1; }

std::optional<std::string> read_line() {
  while (true) {
    std::optional<std::string> line = is_interactive() ? edit_line() : read_piped_line();
    if (!line || !trim(*line).empty()) return line;
  }
}

InterruptTrap::InterruptTrap() {
  was_interrupted = 0;
  struct sigaction action{};
  action.sa_handler = [](int) { was_interrupted = 1; };
  sigaction(SIGINT, &action, &previous_);
}

InterruptTrap::~InterruptTrap() { sigaction(SIGINT, &previous_, nullptr); }

bool InterruptTrap::has_sprung() { return was_interrupted != 0; }

}  // namespace tokenmill
