#pragma once

#include <string>

#include "base/error.h"

namespace tokenmill {

// The message of the Error that `action` throws. Any other exception fails the test.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace tokenmill
