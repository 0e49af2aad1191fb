#pragma once

#include <utility>

#include "engine/options/table.h"

// The words in which the rows of a table are written.
namespace tokenmill::options::rows {

using Rows = std::vector<Option>;

inline constexpr double kNoLimit = 0x1p63;
inline constexpr double kYearInSeconds = 365 * 86400;

inline ValueType boolean() { return {Kind::boolean}; }
inline ValueType text() { return {Kind::text}; }
inline ValueType words() { return {Kind::words}; }
inline ValueType json_list() { return {Kind::json_list}; }
inline ValueType json_object() { return {Kind::json_object}; }
inline ValueType any_json() { return {Kind::json}; }
inline ValueType integer(double least = 0, double most = INT32_MAX) {
  return {Kind::integer, least, most};
}
inline ValueType size(double least, double most = INT32_MAX) { return {Kind::size, least, most}; }
inline ValueType number(double least = 0, double most = INT32_MAX) {
  return {Kind::number, least, most};
}
inline ValueType seconds(double least) { return number(least, kYearInSeconds); }
inline ValueType one_of(std::vector<Choice> choices) {
  return {.kind = Kind::choice, .choices = std::move(choices)};
}

inline Option works(std::string_view names, ValueType type, Field target, std::string_view help,
                    InVllm in_vllm = InVllm::all) {
  return {names, std::move(type), Disposition::works, help, in_vllm, std::move(target)};
}

inline Option ignored(std::string_view names, ValueType type, std::string_view why,
                      InVllm in_vllm = InVllm::all) {
  return {names, std::move(type), Disposition::ignored, why, in_vllm};
}

inline Option refused(std::string_view names, ValueType type, std::string_view feature,
                      std::vector<std::string_view> neutral_values = {},
                      InVllm in_vllm = InVllm::all) {
  if (type.kind == Kind::boolean && neutral_values.empty()) neutral_values = {"false"};
  if (type.kind == Kind::json_object) neutral_values.emplace_back("{}");
  return {names, std::move(type),          Disposition::refused, feature, in_vllm,
          {},    std::move(neutral_values)};
}

}  // namespace tokenmill::options::rows
