#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/options/options.h"

// The flags whose values have parts. These throw Error, naming the part at fault.
namespace tokenmill::options {

EngineOptions::Pooler parse_pooler_config(std::string_view object);

void read_structured_outputs_config(std::string_view object, FrontendOptions& options);

// Each item is name=path or a JSON object.
std::vector<FrontendOptions::LoraModule> parse_lora_modules(const std::vector<std::string>& items);

// Takes a JSON object or image=2,video=0. Leaves `images` alone if it is not mentioned.
void read_image_limit(std::string_view limits, int& images);

}  // namespace tokenmill::options
