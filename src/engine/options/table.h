#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/options/options.h"
#include "engine/options/value.h"

// Every option is declared once, as a row. Parsing, --help and docs/options.md derive from it.
namespace tokenmill::options {

enum class Disposition {
  works,
  ignored,  // Accepted with a line in the log, as it has no meaning here.
  refused,  // An error, unless its value is a neutral one.
};

// Which releases of vLLM have a flag. That decides which flag a shortened name stands for.
enum class InVllm { all, older, newer, none };

// A member of Options. Both are empty for an option that is acted on elsewhere.
struct Field {
  std::function<void(Options&, const ValueType&, const Value&)> store;
  std::function<std::optional<Value>(const Options&, const ValueType&)> load;
};

struct Option {
  // With spaces between them: flags such as --quantization and -q, and environment variables.
  std::string_view names;
  ValueType type;
  Disposition disposition = Disposition::works;
  // What it does, why it is ignored, or the feature that is missing.
  std::string_view help;
  InVllm in_vllm = InVllm::all;
  Field field;
  std::vector<std::string_view> neutral_values;

  std::string_view name() const { return names.substr(0, names.find(' ')); }
};

struct Group {
  std::string_view title;
  std::vector<Option> options;
  bool is_for_whole_server = false;  // Where one process serves several models.
};

// The options of one command. Where two set one field, the later wins; where two have one name,
// the earlier.
using Table = std::vector<Group>;

// Those of `tokenmill serve`.
const Table& table();

// The rows of all groups, in order.
std::vector<const Option*> all_options(const Table& known = table());

}  // namespace tokenmill::options
