#pragma once

namespace tokenmill {

struct Range {
  int first = 0;
  int count = 0;

  int end() const { return first + count; }
  bool contains(int index) const { return index >= first && index < end(); }
  // The same things, counted in the `width` parts that each has.
  Range times(int width) const { return {first * width, count * width}; }

  bool operator==(const Range&) const = default;
};

}  // namespace tokenmill
