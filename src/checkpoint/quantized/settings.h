#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/name_pattern.h"
#include "checkpoint/quantized/lowering.h"

// Reading what quantization tools say about their files. Everything throws Error.
namespace tokenmill::quantized {

// A string in lower case, which must be one of `allowed`. The first of them is the default.
std::string read_choice(const Config& settings, std::string_view key,
                        std::initializer_list<std::string_view> allowed);

// 0 for one group in each row, which tools write as -1.
int read_group_size(const Config& settings, std::string_view key, int fallback);
std::string describe_groups(int group_size);

// The rows and columns that one scale covers.
Extent read_block_size(const Config& settings, std::string_view key);

// `pattern` is a regular expression that stands under `key`.
NamePattern read_pattern(const Config& settings, std::string_view key, const std::string& pattern);

// Matches the names that contain an item of the list under any of the keys.
NamePattern read_name_parts(const Config& settings, std::initializer_list<std::string_view> keys);

}  // namespace tokenmill::quantized
