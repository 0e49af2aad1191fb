#include "layers/adapters.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace tokenmill {

Adapters::Adapters(Backend& backend, std::vector<LinearModule> modules, int max_rows,
                   StageFilter filter)
    : backend_(backend), modules_(std::move(modules)), filter_(std::move(filter)) {
  by_plan_row_.reserve(max_rows);
  by_kept_row_.reserve(max_rows);
}

Adapters::~Adapters() { clear_rows(); }

void Adapters::load(AdapterId id, const std::filesystem::path& folder, int max_rank) {
  check(!loaded_.contains(id), "a new id for each adapter");
  loaded_.emplace(id, load_peft_adapter(backend_, modules_, folder, max_rank, filter_));
}

void Adapters::unload(AdapterId id) {
  clear_rows();
  loaded_.erase(id);
}

void Adapters::begin_step(const StepPlan& plan) {
  clear_rows();
  for (const SequenceSpan& span : plan.sequences) {
    if (span.adapter == kNoAdapter) continue;
    const auto found = loaded_.find(span.adapter);
    check(found != loaded_.end(), "a plan whose adapters are loaded");
    by_plan_row_.resize(plan.tokens.size());
    std::fill_n(by_plan_row_.begin() + span.first_row, span.row_count, found->second.get());
  }
  if (!by_plan_row_.empty()) backend_.use_adapters(by_plan_row_);
}

void Adapters::narrow_to(std::span<const int32_t> rows) {
  if (by_plan_row_.empty()) return;
  by_kept_row_.clear();
  for (const int32_t row : rows) by_kept_row_.push_back(by_plan_row_.at(row));
  backend_.use_adapters(by_kept_row_);
}

void Adapters::clear_rows() {
  if (by_plan_row_.empty()) return;
  by_plan_row_.clear();
  backend_.use_adapters({});
}

}  // namespace tokenmill
