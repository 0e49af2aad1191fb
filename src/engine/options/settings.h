#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "engine/options/lookup.h"
#include "engine/options/options.h"

namespace tokenmill::options {

struct Resolved {
  Options options;
  std::vector<std::string> notes;  // For the log: what was ignored or not taken literally.
};

// The options that one source has set. Everything here throws Error with a message for the user.
class Settings {
 public:
  // Returns a variable's value, or null.
  using Environment = std::function<const char*(const char* name)>;

  static Settings from_environment(const Environment& environment);

  // `key` is a flag without its dashes. `value` is the value itself, or its spelling as a string;
  // null, "None" and "" ask for the default. The last call for an option wins, except that dotted
  // keys merge, and together replace a whole value.
  void set(std::string_view key, const Json& value);
  void set(const Flag& flag, const Json& value);

  // Takes from `weaker` the options that were not set here.
  void fall_back_on(const Settings& weaker);

  // Lets a weaker source fill in the options that were given as "None" or "".
  void forget_unset();

  // Nothing if `flag` was not given or was unset.
  std::optional<Value> get(std::string_view flag) const;

  // Refuses what is not supported, and fills in the defaults that depend on other options.
  Resolved resolve() const;

 private:
  struct Setting {
    std::string name;  // For messages: the flag or the variables.
    std::optional<Value> value;
    bool dotted = false;
  };

  std::map<const Option*, Setting> settings_;
};

}  // namespace tokenmill::options
