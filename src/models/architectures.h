#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/blueprint.h"

namespace tokenmill {

// A family of models, by the names that config.json may give it.
struct Family {
  std::string_view model_type;
  std::vector<std::string> architectures;  // The first stands for a config that names none.
  std::function<Blueprint(const ModelFiles&)> describe;
};

const std::vector<Family>& families();

}  // namespace tokenmill
