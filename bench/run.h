#pragma once

#include <cstdio>
#include <exception>

namespace tokenmill::bench {

// A benchmark's main(): reports what `run` throws.
inline int run_main(int (*run)(int, char**), int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

}  // namespace tokenmill::bench
