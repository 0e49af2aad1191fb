#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace tokenmill {

inline constexpr int kFailureStatus = 1;
inline constexpr int kUsageStatus = 2;

// The command line is at fault.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Prints the message as the program's last words, and returns `status`.
int report_failure(const char* message, int status);

// Takes the arguments after the program's name, reports any failure and returns the exit status.
int run_command(const std::vector<std::string>& arguments);

}  // namespace tokenmill
