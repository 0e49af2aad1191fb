// Changes one value of a JSON input, since most changes of its bytes would not get past the syntax.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "fuzz/entry_points.h"

namespace tokenmill {
namespace {

const Json& odd_values() {
  static const Json values = parse_json(R"([null, true, false, 0, 1, -1, 2, 7, 255, 384, 65536,
      2147483647, -2147483648, 4294967296, 9223372036854775807, -9223372036854775808,
      18446744073709551615, 0.5, 1e-40, 1e38, 1e308, -1e308, "", " ", "0", "-1", "nan", "inf",
      "\u0000", "\r\n\n", "🦩", "{}", "{", [], [[]], [null], [""], [0], [{}], {}, {"": {}}])");
  return values;
}

void collect(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& item : value) collect(item, values);
}

std::string mutated_text(std::string text) {
  const size_t size = text.size();
  text.resize(size + 32);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

void mutate(Json& root, std::minstd_rand& random) {
  // Members of earlier inputs, so that fields which no seed has together still meet.
  static std::vector<std::pair<std::string, Json>> members(64);
  std::vector<Json*> values;
  collect(root, values);
  Json& value = *values[random() % values.size()];
  const auto any_item = [&] { return std::next(value.begin(), random() % value.size()); };
  const unsigned way = random() % 8;
  if (way < 5 && value.is_string()) {
    value = mutated_text(value.get<std::string>());
  } else if (way < 2 && value.is_structured() && !value.empty()) {
    value.erase(any_item());
  } else if (way < 5 && value.is_array() && !value.empty()) {
    value.push_back(Json(*any_item()));
  } else if (way == 5) {
    value = Json(*values[random() % values.size()]);
  } else if (way == 6 && root.is_object() && !root.empty()) {
    const auto given = std::next(root.begin(), random() % root.size());
    auto& kept = members[random() % members.size()];
    const auto [name, member] = std::exchange(kept, {given.key(), given.value()});
    root[name] = member;
  } else {
    value = odd_values()[random() % odd_values().size()];
  }
}

}  // namespace
}  // namespace tokenmill

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) try {
  std::minstd_rand random(seed);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, max_size);
  tokenmill::Json root = tokenmill::parse_json({reinterpret_cast<const char*>(data), size});
  tokenmill::mutate(root, random);
  const std::string text = tokenmill::dump_json(root);
  if (text.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  return std::ranges::copy(text, data).out - data;
} catch (const tokenmill::Error&) {
  return LLVMFuzzerMutate(data, size, max_size);
}
