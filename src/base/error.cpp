#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace tokenmill {

void throw_broken_invariant(const char* what, std::source_location where) {
  throw std::logic_error(
      fmt::format("internal error at {}:{}: expected {}", where.file_name(), where.line(), what));
}

std::string errno_message() { return std::generic_category().message(errno); }

}  // namespace tokenmill
