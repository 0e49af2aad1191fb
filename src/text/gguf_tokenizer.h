#pragma once

#include <filesystem>
#include <string>

#include "base/json_fwd.h"

// The tokenizer within a GGUF file. These throw Error.
namespace tokenmill {

// JSON for `Definition` in bridge/src/gguf.rs.
std::string read_gguf_tokenizer(const std::filesystem::path& path);

// What a tokenizer_config.json would say: special tokens, whether they are added, chat templates.
Json read_gguf_tokenizer_config(const std::filesystem::path& path);

}  // namespace tokenmill
