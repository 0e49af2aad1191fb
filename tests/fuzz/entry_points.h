#pragma once

#include <cstddef>
#include <cstdint>

// libFuzzer's interface. A fuzzer lets only the errors that its parser documents pass, and throws
// on any other fault. NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// These change the input in place, and return its new size. The first comes from libFuzzer or
// replay.cpp, and the second from json_mutator.cpp if that is linked.
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed);
}
// NOLINTEND(readability-identifier-naming)
