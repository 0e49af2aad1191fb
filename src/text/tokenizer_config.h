#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace tokenmill {

// What the files beside tokenizer.json say, read by Transformers' rules. None of them is required.
struct TokenizerConfig {
  std::string bridge_settings;  // JSON for `Settings` in bridge/src/settings.rs.
  std::string special_tokens;   // A JSON object: bos_token, eos_token and the like, as text.
};
TokenizerConfig read_tokenizer_config(const std::filesystem::path& folder);

// The model's chat templates by name. A lone one is named "default".
std::map<std::string, std::string> read_chat_templates(const std::filesystem::path& folder);

}  // namespace tokenmill
