// Stands in for libFuzzer in an ordinary build: runs each file of a corpus, and then the same
// mutations of them every time.
// Usage: fuzz_NAME FOLDER

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <set>
#include <vector>

#include "base/error.h"
#include "fuzz/entry_points.h"

#pragma weak LLVMFuzzerCustomMutator

namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<uint8_t>;

constexpr size_t kMutations = 2000;
constexpr size_t kRoomToGrow = 1024;

size_t draw_below(size_t limit) {
  static std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  return random() % limit;
}

Bytes mutate(Bytes input) {
  size_t size = input.size();
  input.resize(size + kRoomToGrow);
  for (size_t left = 1 + draw_below(3); left > 0; --left) {
    size = LLVMFuzzerCustomMutator != nullptr
               ? LLVMFuzzerCustomMutator(input.data(), size, input.size(), draw_below(UINT32_MAX))
               : LLVMFuzzerMutate(input.data(), size, input.size());
  }
  return {input.data(), input.data() + size};
}

void run(const Bytes& input, const fs::path& origin) try {
  LLVMFuzzerTestOneInput(input.data(), input.size());
} catch (const std::exception& error) {
  const fs::path kept = fs::temp_directory_path() / ("failed-" + origin.filename().string());
  std::ofstream(kept, std::ios::binary) << std::string(input.begin(), input.end());
  throw tokenmill::Error("{} (the input is in {})", error.what(), kept.string());
}

}  // namespace

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size) {
  constexpr std::array<uint8_t, 6> kEdges = {0, 1, 0x7f, 0x80, 0xff, '"'};
  if (size == 0) return 0;
  const size_t at = draw_below(size);
  const size_t run = 1 + draw_below(std::min<size_t>(size - at, 16));
  switch (draw_below(8)) {
    case 0:  // Cuts off the end.
      return at;
    case 1:  // Drops a run.
      std::shift_left(data + at, data + size, static_cast<ptrdiff_t>(run));
      return size - run;
    case 2:  // Repeats a run.
      if (size + run > max_size) return size;
      std::copy_backward(data + at, data + size, data + size + run);
      return size + run;
    case 3:
    case 4:
      data[at] = kEdges.at(draw_below(kEdges.size()));
      return size;
    default:
      data[at] ^= 1U << draw_below(8);
      return size;
  }
}

int main(int argc, char** argv) try {
  tokenmill::check(argc == 2, "the argument is a folder of inputs");
  const std::set<fs::path> files(fs::directory_iterator(argv[1]), fs::directory_iterator{});
  tokenmill::check(!files.empty(), "the corpus holds an input");
  for (const fs::path& file : files) {
    std::ifstream stream(file, std::ios::binary);
    tokenmill::check(stream.is_open(), "each input can be read");
    const Bytes input(std::istreambuf_iterator<char>(stream), {});
    run(input, file);
    for (size_t i = 0; i < kMutations / files.size(); ++i) run(mutate(input), file);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
