#include "engine/options/completion.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "engine/options/lookup.h"

namespace tokenmill::options {
namespace {

// Null unless it is a known flag that takes a value.
const Option* awaiting_value(std::string_view argument, const Table& known) {
  if (!argument.starts_with('-') || argument.find('=') != argument.npos) return nullptr;
  try {
    const Option* option = find_flag(argument, known).option;
    return option->type.kind == Kind::boolean || option->type.may_be_bare ? nullptr : option;
  } catch (const Error&) {
    return nullptr;
  }
}

std::string first_sentence(std::string_view help) {
  help = help.substr(0, help.find(". "));
  return std::string(help.ends_with('.') ? help.substr(0, help.size() - 1) : help);
}

Completion complete_flag(std::string typed, const Table& known) {
  std::ranges::replace(typed, '_', '-');
  Completion completion;
  const auto offer = [&](const std::string& flag, const std::string& description) {
    const bool is_new = std::ranges::count(completion.candidates, flag, &Candidate::word) == 0;
    if (flag.starts_with(typed) && is_new) completion.candidates.push_back({flag, description});
  };
  for (const Option* option : all_options(known)) {
    if (option->disposition != Disposition::works) continue;
    for (const std::string_view name : split(option->names, ' ')) {
      if (!name.starts_with("--")) continue;
      offer(std::string(name), first_sentence(option->help));
      // Only once asked for, or they would double the list.
      if (option->type.kind == Kind::boolean && typed.starts_with("--no")) {
        offer(fmt::format("--no-{}", name.substr(2)), fmt::format("The opposite of {}", name));
      }
    }
  }
  return completion;
}

// `lead` is the "--flag=" in the same argument, if any.
Completion complete_value(const Option& option, std::string_view lead, std::string_view typed) {
  const ValueType& type = option.type;
  Completion completion{
      .takes_files = type.kind == Kind::text && !type.secret,
      .takes_models = option.name() == "--model" || option.name() == "--tokenizer"};
  for (const Choice& choice : type.choices) {
    if (!choice.word.starts_with(typed)) continue;
    completion.candidates.push_back({fmt::format("{}{}", lead, choice.word)});
  }
  return completion;
}

}  // namespace

Completion complete(std::string_view previous, std::string_view typed, const Table& known) {
  if (const size_t equals = typed.find('='); typed.starts_with('-') && equals != typed.npos) {
    const Option* option = awaiting_value(typed.substr(0, equals), known);
    if (option == nullptr) return {};
    return complete_value(*option, typed.substr(0, equals + 1), typed.substr(equals + 1));
  }
  if (const Option* option = awaiting_value(previous, known)) {
    return complete_value(*option, "", typed);
  }
  const bool takes_a_model = std::ranges::count(all_options(known), "--model", &Option::name) > 0;
  // The model usually comes first, and after it only flags do.
  if (takes_a_model && (typed.empty() ? previous.empty() : !typed.starts_with('-'))) {
    return {.takes_files = true, .takes_models = true};
  }
  return complete_flag(std::string(typed), known);
}

}  // namespace tokenmill::options
