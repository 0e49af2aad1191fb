#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

// This header is slow to compile: other headers include base/json_fwd.h.
namespace tokenmill {

inline constexpr int kDefaultJsonDepth = 128;

// Parses in linear time, where Json::parse is quadratic in an object's keys. The last of repeated
// keys wins. Throws Error on bad syntax or on nesting past `max_depth`.
Json parse_json(std::string_view text, int max_depth = kDefaultJsonDepth);

// Also takes what Python writes: Infinity and NaN, read as null. Errors name the file.
Json read_json_file(const std::filesystem::path& path);

// Compact text. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value);

}  // namespace tokenmill
