#include "models/model.h"

#include "base/error.h"

namespace tokenmill {

std::span<float> Model::states(int /*first*/, int /*count*/) {
  throw_broken_invariant("states are read only from a model that has them",
                         std::source_location::current());
}

void Model::load_adapter(int32_t /*id*/, const std::filesystem::path& /*folder*/,
                         int /*max_rank*/) {
  throw Error("this model does not take LoRA adapters");
}

}  // namespace tokenmill
