#pragma once

#include "models/blueprint.h"

namespace tokenmill {

Blueprint describe_idefics3(const ModelFiles& files);  // SmolVLM too.
Blueprint describe_qwen2_5_vl(const ModelFiles& files);

}  // namespace tokenmill
