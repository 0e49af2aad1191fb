#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "layers/weight_loader.h"

namespace tokenmill {

// Loads a LoRA adapter that PEFT saved. Throws Error, naming the cause, for one that needs more
// than low-rank updates to `modules`, or a rank above `max_rank`.
std::unique_ptr<Adapter> load_peft_adapter(Backend& backend, std::span<const LinearModule> modules,
                                           const std::filesystem::path& folder, int max_rank);

}  // namespace tokenmill
