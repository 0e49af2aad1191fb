#pragma once

#include <span>
#include <string>
#include <string_view>

#include "engine/options/completion.h"

// The shells' scripts run `tokenmill __complete ARGUMENT...`, whose last argument is the one being
// typed. It prints a line for each candidate, with any description after a tab, and the line
// ":files" where file names fit too.
namespace tokenmill {

inline constexpr std::string_view kCompleteCommand = "__complete";

// Only a command knows its flags, so it is asked with `--help=__complete PREVIOUS TYPED`.
inline constexpr std::string_view kCompleteTopic = kCompleteCommand;

// The completion command: prints a shell's script.
int print_completion_script(std::span<const std::string> arguments);

// Prints the lines for the argument `typed`, with the downloaded models where they fit.
void print_candidates(const options::Completion& completion, std::string_view typed);

}  // namespace tokenmill
