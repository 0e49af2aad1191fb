#include "layers/peft_adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/error.h"
#include "layers/peft_config.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

class PeftReader {
 public:
  PeftReader(const fs::path& folder, int max_rank)
      : folder_(folder),
        config_(folder),
        tensors_(Checkpoint::of_adapter(folder)),
        max_rank_(max_rank) {}

  // The updates point into this object.
  std::vector<LowRankUpdate> take_updates(std::span<const LinearModule> modules,
                                          const StageFilter& filter) {
    if (tensors_.names().empty()) throw Error("{}: the adapter has no tensors", folder_.string());
    if (filter) filter(tensors_);
    std::vector<LowRankUpdate> updates;
    for (const LinearModule& module : modules) {
      const std::string name = std::string(kAdapterRoot) + module.name;
      if (!tensors_.contains(name + ".lora_A.weight")) continue;
      if (std::ranges::any_of(updates, [&](const LowRankUpdate& earlier) {
            return earlier.matrix == module.matrix && earlier.first_output == module.first_output;
          })) {
        throw Error("{}: {} is updated under two names", folder_.string(), module.name);
      }
      const LowRankUpdate whole = take_update(module, name);
      for (int first_output = module.first_output; const Range& rows : module.held) {
        LowRankUpdate& own = updates.emplace_back(whole);
        own.first_output = first_output;
        own.up = whole.up.slice(rows.first, rows.count);
        first_output += rows.count;
      }
    }
    refuse_leftovers();
    return updates;
  }

 private:
  LowRankUpdate take_update(const LinearModule& module, const std::string& name) {
    const int rank = config_.rank_of(module.name);
    if (rank > max_rank_) {
      throw Error("{}: {} has rank {}, which is more than --max-lora-rank {}", folder_.string(),
                  module.name, rank, max_rank_);
    }
    // PEFT saves a copy of an output head that it adapts, in case the vocabulary was resized.
    if (const std::string base = name + ".base_layer.weight"; tensors_.contains(base)) {
      take(base, module.outputs, module.inputs);
    }
    return {.matrix = module.matrix,
            .first_output = module.first_output,
            .down = take(name + ".lora_A.weight", rank, module.inputs),
            .up = take(name + ".lora_B.weight", module.outputs, rank),
            .scale = config_.scale_of(module.name)};
  }

  FloatMatrix take(const std::string& name, int rows, int columns) {
    const std::vector<uint64_t>& shape = tensors_.shape_of(name);
    if (!std::ranges::equal(shape, std::vector<uint64_t>{static_cast<uint64_t>(rows),
                                                         static_cast<uint64_t>(columns)})) {
      throw Error(
          "{}: tensor {} has shape [{}], but this model and adapter_config.json imply [{}, {}]",
          folder_.string(), name, fmt::join(shape, ", "), rows, columns);
    }
    return tensors_.take_matrix(name, rows, columns);
  }

  void refuse_leftovers() const {
    const std::vector<std::string> names = tensors_.names();
    if (names.empty()) return;
    throw Error(
        "{}: cannot apply tensor {}{}. An adapter may update this model's attention and MLP "
        "projections and its output head, but not embeddings, experts, a vision tower, or "
        "latent attention's query and kv_b projections",
        folder_.string(), names.front(),
        names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "");
  }

  fs::path folder_;
  PeftConfig config_;
  Checkpoint tensors_;
  int max_rank_;
};

}  // namespace

std::unique_ptr<Adapter> load_peft_adapter(Backend& backend, std::span<const LinearModule> modules,
                                           const fs::path& folder, int max_rank,
                                           const StageFilter& filter) {
  PeftReader reader(folder, max_rank);
  return backend.load_adapter(reader.take_updates(modules, filter));
}

}  // namespace tokenmill
