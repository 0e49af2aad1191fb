#pragma once

#include <algorithm>
#include <tuple>
#include <type_traits>

#include "base/error.h"
#include "engine/options/table.h"

// Ties a row of the table to a member of Options, whatever the member's type.
namespace tokenmill::options {

template <class Part, class Whole>
auto& part_of(Whole& all) {
  using Reference = std::conditional_t<std::is_const_v<Whole>, const Part&, Part&>;
  return std::get<Reference>(
      std::tie(all.source, all.engine, all.frontend, all.server, all.process, all.parallel));
}

template <class Member>
void assign(Member& member, const ValueType& type, const Value& value) {
  if constexpr (requires { member.has_value(); }) {
    assign(member.emplace(), type, value);
  } else if constexpr (std::is_enum_v<Member>) {
    member = static_cast<Member>(type.find_choice(std::get<std::string>(value))->code);
  } else if constexpr (std::is_same_v<Member, Seconds>) {
    member = Seconds(std::get<double>(value));
  } else if constexpr (std::is_same_v<Member, int>) {
    member = static_cast<int>(std::get<int64_t>(value));
  } else {
    member = std::get<Member>(value);
  }
}

template <class Member>
std::optional<Value> value_of(const Member& member, const ValueType& type) {
  if constexpr (requires { member.has_value(); }) {
    return member ? value_of(*member, type) : std::nullopt;
  } else if constexpr (std::is_enum_v<Member>) {
    const auto choice = std::ranges::find(type.choices, static_cast<int>(member), &Choice::code);
    check(choice != type.choices.end(), "a word for each enumerator");
    return std::string(choice->word);
  } else if constexpr (std::is_same_v<Member, Seconds>) {
    return member.count();
  } else if constexpr (std::is_same_v<Member, int>) {
    return int64_t{member};
  } else {
    return member;
  }
}

template <class Part, class Member>
Field field(Member Part::* member) {
  return {
      .store = [member](Options& all, const ValueType& type,
                        const Value& value) { assign(part_of<Part>(all).*member, type, value); },
      .load = [member](
                  const Options& all,
                  const ValueType& type) { return value_of(part_of<Part>(all).*member, type); },
  };
}

// For an option that only one command has. `target` must outlive the row.
template <class Member>
Field variable(Member& target) {
  return {
      .store = [&target](Options&, const ValueType& type,
                         const Value& value) { assign(target, type, value); },
      .load = [&target](const Options&, const ValueType& type) { return value_of(target, type); },
  };
}

}  // namespace tokenmill::options
