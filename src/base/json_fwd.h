#pragma once

#include <nlohmann/json_fwd.hpp>

namespace tokenmill {

// Keys keep their order, because chat templates print it.
using Json = nlohmann::ordered_json;

}  // namespace tokenmill
