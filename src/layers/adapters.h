#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "layers/peft_adapter.h"
#include "layers/weight_loader.h"

namespace tokenmill {

// A model's LoRA adapters, and which of them each row of a step takes.
class Adapters {
 public:
  // Adapters may update `modules`, which come from WeightLoader::modules().
  Adapters(Backend& backend, std::vector<LinearModule> modules, int max_rows,
           StageFilter filter = {});
  Adapters(const Adapters&) = delete;
  Adapters& operator=(const Adapters&) = delete;
  ~Adapters();

  // Reads a PEFT adapter. Throws Error, and changes nothing, if it does not fit the model.
  void load(AdapterId id, const std::filesystem::path& folder, int max_rank);
  void unload(AdapterId id);

  // From now on, the back end's rows are the plan's.
  void begin_step(const StepPlan& plan);
  // Follows a gather: from now on, the back end's row i is the plan's row rows[i].
  void narrow_to(std::span<const int32_t> rows);

 private:
  void clear_rows();

  Backend& backend_;
  std::vector<LinearModule> modules_;
  StageFilter filter_;
  std::map<AdapterId, std::unique_ptr<Adapter>> loaded_;
  std::vector<const Adapter*> by_plan_row_;  // Empty if no row has one.
  std::vector<const Adapter*> by_kept_row_;
};

}  // namespace tokenmill
