#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "layers/weight_loader.h"

namespace tokenmill {

// Discards the tensors that other pipeline stages apply.
using StageFilter = std::function<void(Checkpoint& tensors)>;

// The start of every tensor's name in an adapter.
inline constexpr std::string_view kAdapterRoot = "base_model.model.";

// Loads a LoRA adapter that PEFT saved. Throws Error, naming the cause, for one that needs more
// than low-rank updates to `modules`, or a rank above `max_rank`.
std::unique_ptr<Adapter> load_peft_adapter(Backend& backend, std::span<const LinearModule> modules,
                                           const std::filesystem::path& folder, int max_rank,
                                           const StageFilter& filter = {});

}  // namespace tokenmill
