#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "checkpoint/byte_reader.h"

namespace tokenmill {

struct PickleValue {
  enum class Kind {
    other,      // None, a float or a huge integer.
    integer,    // `number`. Booleans too.
    text,       // `text`. Bytes too.
    list,       // `items`. Tuples too.
    global,     // `text` is "module.name".
    object,     // A dict, or the result of calling the global `text` with `arguments`.
    persistent  // `arguments` identify data outside the pickle.
  };

  Kind kind = Kind::other;
  int64_t number = 0;
  std::string text;
  const PickleValue* arguments = nullptr;
  std::vector<PickleValue*> items;  // Of an object: keys and values in turn.
};

// A Python pickle as inert data. Calls are recorded, never made.
class Pickle {
 public:
  // Reads up to the pickle's end. Throws Error.
  explicit Pickle(ByteReader& reader);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

 private:
  std::deque<PickleValue> values_;  // Flat, as values may nest deeply or hold themselves.
  const PickleValue* root_;
};

}  // namespace tokenmill
