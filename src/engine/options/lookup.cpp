#include "engine/options/lookup.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "engine/options/suggestion.h"

namespace tokenmill::options {
namespace {

struct Spelling {
  std::string name;
  Flag flag;
};

std::vector<Spelling> spellings_of(const Table& known) {
  std::vector<Spelling> found;
  for (const Option* option : all_options(known)) {
    for (const std::string_view name : split(option->names, ' ')) {
      if (name.starts_with('-')) found.push_back({std::string(name), {option}});
      if (name.starts_with("--") && option->type.kind == Kind::boolean) {
        found.push_back({fmt::format("--no-{}", name.substr(2)), {option, true}});
      }
    }
  }
  return found;
}

[[noreturn]] void throw_unknown(std::string_view name, const std::vector<Spelling>& spellings) {
  std::vector<std::string_view> names(spellings.size());
  std::ranges::transform(spellings, names.begin(), &Spelling::name);
  throw Error("unknown option {}{}", name, suggestion(name, names));
}

Flag find_name(std::string_view name, const std::vector<Spelling>& spellings) {
  std::vector<const Spelling*> longer;
  for (const Spelling& known : spellings) {
    if (known.name == name) return known.flag;
    if (name.size() > 2 && known.name.starts_with(name)) longer.push_back(&known);
  }
  if (longer.empty()) throw_unknown(name, spellings);
  if (longer.size() == 1) return longer.front()->flag;

  for (const InVllm release : {InVllm::older, InVllm::newer}) {
    const auto is_in_release = [&](const Spelling* known) {
      return known->flag.option->in_vllm == InVllm::all || known->flag.option->in_vllm == release;
    };
    if (std::ranges::count_if(longer, is_in_release) == 1) {
      return (*std::ranges::find_if(longer, is_in_release))->flag;
    }
  }
  std::vector<std::string> names(longer.size());
  std::ranges::transform(longer, names.begin(), &Spelling::name);
  throw Error("{} is ambiguous: it could be {}", name, fmt::join(names, ", "));
}

}  // namespace

Flag find_flag(std::string_view typed, const Table& known) {
  const size_t dot = typed.find('.');
  std::string name(typed.substr(0, dot));
  std::ranges::replace(name, '_', '-');
  Flag flag = find_name(name, spellings_of(known));
  if (dot == std::string_view::npos) return flag;

  flag.path = typed.substr(dot + 1);
  const Kind kind = flag.option->type.kind;
  if (kind != Kind::json_object && kind != Kind::json) {
    throw Error("{} is not a JSON option, so it has no key '{}'", flag.option->name(), flag.path);
  }
  const auto keys = split(flag.path, '.');
  if (std::ranges::count(keys, "") > 0) throw Error("{} has an empty key", typed);
  if (keys.size() > 32) throw Error("{} is nested too deeply", flag.option->name());
  return flag;
}

}  // namespace tokenmill::options
