#include "engine/options/command_line.h"

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "engine/options/config_file.h"

namespace tokenmill::options {
namespace {

// As in Python's argparse, negative numbers and text with a space in it are values.
bool is_flag(std::string_view argument) {
  if (argument.starts_with("--")) return true;
  return argument.size() > 1 && argument.starts_with('-') && !parse_number<double>(argument) &&
         argument.substr(0, argument.find('=')).find(' ') == std::string_view::npos;
}

struct FlagArgument {
  std::string_view name;
  std::optional<std::string_view> value;
};

FlagArgument split_flag(std::string_view argument) {
  const size_t end = argument.find_first_of("= ");
  if (end == std::string_view::npos) {
    const bool is_joined = (argument.starts_with("-O") || argument.starts_with("-q")) &&
                           argument.size() > 2 && argument[2] != '.';  // -O3
    if (is_joined) return {argument.substr(0, 2), argument.substr(2)};
    return {argument};
  }
  const std::string_view name = argument.substr(0, end);
  if (argument[end] == ' ') {
    throw Error("{0} and its value are in one argument: make them two, or write {0}=VALUE", name);
  }
  return {name, argument.substr(end + 1)};
}

class Parser {
 public:
  Parser(std::span<const std::string> arguments, const Table& known)
      : rest_(arguments), settings_(known) {}

  Settings parse() {
    while (!rest_.empty()) {
      if (has_value()) {
        read_model(take());
      } else if (rest_.front() == "--") {
        take();
        flags_ended_ = true;
      } else {
        read_flag(split_flag(take()));
      }
    }
    if (model_) settings_.set("model", *model_);
    return std::move(settings_);
  }

 private:
  bool has_value() const { return !rest_.empty() && (flags_ended_ || !is_flag(rest_.front())); }

  const std::string& take() {
    const std::string& argument = rest_.front();
    rest_ = rest_.subspan(1);
    return argument;
  }

  void read_flag(const FlagArgument& argument) {
    const Flag flag = settings_.find(argument.name);
    const Option& option = *flag.option;
    last_ = &option;
    if (option.type.kind == Kind::boolean) {
      if (argument.value) throw_takes_no_value(option);
      settings_.set(flag, true);
    } else if (argument.value) {
      settings_.set(flag, *argument.value);
    } else if (!has_value()) {
      if (!option.type.may_be_bare) throw Error("{} needs a value", option.name());
      settings_.set(flag, nullptr);
    } else if (option.type.takes_many()) {
      Json words = Json::array();
      while (has_value()) words.push_back(take());
      settings_.set(flag, words);
    } else {
      settings_.set(flag, take());
    }
  }

  void read_model(const std::string& argument) {
    if (!model_ && !settings_.get("--model")) {
      model_ = argument;
      return;
    }
    if (last_ != nullptr && last_->type.kind == Kind::boolean) throw_takes_no_value(*last_);
    if (last_ != nullptr && last_->type.secret) {
      throw Error("unexpected argument after {}", last_->name());
    }
    throw Error("unexpected argument '{}': the model is already given", argument);
  }

  [[noreturn]] static void throw_takes_no_value(const Option& option) {
    throw Error("{} takes no value; its opposite is --no-{}", option.name(),
                option.name().substr(2));
  }

  std::span<const std::string> rest_;
  bool flags_ended_ = false;
  const Option* last_ = nullptr;
  std::optional<std::string> model_;
  Settings settings_;
};

}  // namespace

std::optional<std::string> help_topic(std::span<const std::string> arguments) {
  for (const std::string& argument : arguments) {
    const std::string name = argument.substr(0, argument.find('='));
    if (name == "-h" || name == "--help") {
      return argument.substr(std::min(name.size() + 1, argument.size()));
    }
  }
  return std::nullopt;
}

Settings read_settings(std::span<const std::string> arguments,
                       const Settings::Environment& environment, const Table& known) {
  Settings settings = Parser(arguments, known).parse();
  if (const auto path = settings.get("--config")) {
    settings.fall_back_on(read_config_file(std::get<std::string>(*path), known));
  }
  settings.forget_unset();
  settings.fall_back_on(Settings::from_environment(environment, known));
  return settings;
}

Resolved parse_command_line(std::span<const std::string> arguments,
                            const Settings::Environment& environment) {
  return read_settings(arguments, environment).resolve();
}

}  // namespace tokenmill::options
