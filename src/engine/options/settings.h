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
#include "engine/options/origins.h"

namespace tokenmill::options {

struct Resolved {
  Options options;
  std::vector<std::string> notes;  // For the log: what was ignored or not taken literally.
  Origins origins;                 // For faults that show later, such as a file that is missing.
};

// The options that one source has set. Everything here throws Error with a message for the user.
class Settings {
 public:
  // Returns a variable's value, or null.
  using Environment = std::function<const char*(const char* name)>;

  // `known` must outlive this.
  explicit Settings(const Table& known = table()) : known_(&known) {}

  static Settings from_environment(const Environment& environment, const Table& known);

  Flag find(std::string_view typed) const { return find_flag(typed, *known_); }

  // `key` is a flag without its dashes. `value` is the value itself, or its spelling as a string;
  // null, "None" and "" ask for the default. The last call for an option wins, except that dotted
  // keys merge, and together replace a whole value.
  void set(std::string_view key, const Json& value);
  void set(const Flag& flag, const Json& value);

  // Messages about that option will begin with the place.
  void note_origin(const Option& option, Origin origin);

  // Takes from `weaker` the options that were not set here.
  void fall_back_on(const Settings& weaker);

  // Those for which `other` has the very same row, less the ones that are only logged.
  Settings shared_with(const Table& other) const;

  // Lets a weaker source fill in the options that were given as "None" or "".
  void forget_unset();

  // Nothing if `flag` was not given or was unset.
  std::optional<Value> get(std::string_view flag) const;

  // Stores each value in its field, and refuses what is not supported.
  Resolved apply() const;

  // The same for a command that loads a model: it must be named, and the defaults that depend on
  // other options are filled in.
  Resolved resolve() const;

 private:
  struct Setting {
    std::string name;  // For messages: the flag or the variables.
    std::optional<Value> value;
    bool dotted = false;
    bool merged = false;  // It has keys from two sources.
    Origins origins;      // Empty unless it comes from a config file.
  };

  const Table* known_;
  std::map<const Option*, Setting> settings_;
};

}  // namespace tokenmill::options
