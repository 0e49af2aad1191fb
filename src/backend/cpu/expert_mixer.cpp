#include "backend/cpu/expert_mixer.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "backend/cpu/host_handles.h"
#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

constexpr int kFloatsPerCacheLine = 16;

size_t logit_stride(const Routing& routing) {
  return round_up(routing.logit_count() + routing.scratch_count(), kFloatsPerCacheLine);
}

// 0 for the expert of another rank.
int inner_width(const Expert& expert) { return expert.up ? packed(*expert.up).all_outputs() : 0; }

template <class T>
void lengthen(std::vector<T>& list, size_t size) {
  list.resize(std::max(list.size(), size));
}

}  // namespace

void ExpertMixer::reserve(const Mixture& mixture, int max_rows) {
  const Routing& routing = mixture.routing;
  check(packed(*mixture.router).outputs() == routing.logit_count(), "a router that fits");
  const size_t rows = max_rows;
  const size_t slots = rows * routing.choice_count();
  size_t widest = 0;
  for (int index = 0; index < routing.experts; ++index) {
    widest = std::max<size_t>(widest, inner_width(mixture.experts.at(index)));
  }
  const bool shares = routing.shared != SharedExpert::none;
  const size_t shared_width = shares ? inner_width(mixture.experts.at(routing.experts)) : 0;

  grow(logits_, sizeof(float) * rows * logit_stride(routing));
  grow(inner_, sizeof(float) * rows * (routing.chosen * widest + shared_width));
  grow(results_, sizeof(float) * slots * packed(*mixture.router).inputs());
  lengthen(choices_, slots);
  lengthen(slot_of_choice_, slots);
  lengthen(row_of_slot_, slots);
  lengthen(first_slots_, mixture.experts.size() + 1);
  lengthen(slots_by_rank_, mixture.expert_shares.by_rank.size());
}

size_t ExpertMixer::scratch_bytes() const {
  return logits_.size() + inner_.size() + results_.size();
}

void ExpertMixer::poison() const {
  for (const MemoryRegion* region : {&logits_, &inner_, &results_}) fill_with_nan(*region);
}

void ExpertMixer::run(const Mixture& mixture, const InputRows& in, const OutputRows& out) {
  const int choices_per_row = mixture.routing.choice_count();
  check(in.width == packed(*mixture.router).inputs() &&
            in.count * choices_per_row <= std::ssize(choices_),
        "rows that the mixture has room for");
  route(mixture, in);
  group_by_expert(static_cast<int>(mixture.experts.size()), in.count, choices_per_row);
  run_experts(mixture, in);
  if (mixture.expert_shares) deal_results(mixture, in.width);
  const Shares& columns = mixture.output_shares;
  sum(in.count, choices_per_row, in.width, columns ? columns.own() : Range{0, in.width}, out);
  if (columns) {
    exchange_.collectives().share_columns(block_of(out, in.count, in.width), columns.by_rank);
  }
}

void ExpertMixer::route(const Mixture& mixture, const InputRows& in) {
  const Routing& routing = mixture.routing;
  const size_t stride = logit_stride(routing);
  const size_t per_row = routing.choice_count();
  linear_.run(packed(*mixture.router), in, {floats_in(logits_), stride, Write::replace});
  workspace_.pool().parallel_for(in.count, [&](int row, int) {
    const std::span<float> own(floats_in(logits_) + row * stride, stride);
    choose_experts(routing, own.first(routing.logit_count()), own.subspan(routing.logit_count()),
                   std::span(choices_).subspan(row * per_row, per_row));
  });
}

// A counting sort, which fills each group from its end.
void ExpertMixer::group_by_expert(int experts, int rows, int choices_per_row) {
  const std::span<int32_t> bounds = std::span(first_slots_).first(experts + 1);
  const int slots = rows * choices_per_row;
  std::ranges::fill(bounds, 0);
  for (int choice = 0; choice < slots; ++choice) ++bounds[choices_[choice].expert];
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  for (int choice = slots - 1; choice >= 0; --choice) {
    const int slot = --bounds[choices_[choice].expert];
    slot_of_choice_[choice] = slot;
    row_of_slot_[slot] = choice / choices_per_row;
  }
}

void ExpertMixer::run_experts(const Mixture& mixture, const InputRows& in) {
  // Calls visit(expert, first slot, slots, inner rows) for each chosen expert, then runs the batch.
  const auto run_chosen = [&](const auto& visit) {
    float* inner = floats_in(inner_);
    for (size_t index = 0; index < mixture.experts.size(); ++index) {
      const int count = first_slots_[index + 1] - first_slots_[index];
      const Expert& expert = mixture.experts[index];
      if (count == 0 || !expert.up) continue;
      const size_t stride = inner_width(expert);
      visit(expert, first_slots_[index], count, OutputRows{inner, stride, Write::replace});
      inner += count * stride;
    }
    batch_.run();
  };
  run_chosen([&](const Expert& expert, int first_slot, int count, const OutputRows& inner) {
    InputRows rows = in;
    rows.indices = &row_of_slot_[first_slot];
    rows.count = count;
    batch_.add(packed(*expert.up), rows, own_columns(inner, packed(*expert.up).shares));
  });
  if (mixture.output_shares) share_inner(mixture);
  run_chosen([&](const Expert& expert, int first_slot, int count, const OutputRows& inner) {
    const size_t stride = in.width;
    const PackedMatrix& down = packed(*expert.down);
    const OutputRows results{floats_in(results_) + first_slot * stride, stride, Write::replace};
    batch_.add(down, {inner.values, inner.stride, inner_width(expert), count},
               own_columns(results, down.shares));
  });
}

// The routed experts are alike, so their slots make one block. That of a shared one follows it.
void ExpertMixer::share_inner(const Mixture& mixture) {
  const int routed = mixture.routing.experts;
  const Range held = mixture.expert_shares ? mixture.expert_shares.own() : Range{0, routed};
  float* inner = floats_in(inner_);
  for (const Range experts : {held, Range{routed, 1}}) {
    if (experts.first == std::ssize(mixture.experts)) break;
    const PackedMatrix& up = packed(*mixture.experts[experts.first].up);
    const Block slots{inner, first_slots_[experts.end()] - first_slots_[experts.first],
                      up.all_outputs(), static_cast<size_t>(up.all_outputs())};
    if (up.shares) exchange_.collectives().share_columns(slots, up.shares.by_rank);
    inner += slots.rows * slots.stride;
  }
}

// Each rank gets its columns of every result, so that it can sum them in index order.
void ExpertMixer::deal_results(const Mixture& mixture, int width) {
  for (size_t rank = 0; const Range& experts : mixture.expert_shares.by_rank) {
    const int first = first_slots_[experts.first];
    slots_by_rank_[rank++] = {first, first_slots_[experts.end()] - first};
  }
  const Block results{floats_in(results_), first_slots_[mixture.routing.experts], width,
                      static_cast<size_t>(width)};
  exchange_.collectives().rows_to_columns(results, slots_by_rank_, mixture.output_shares.by_rank);
}

// A row's choices are in index order, and its first result takes in the others.
void ExpertMixer::sum(int rows, int choices_per_row, int width, Range columns,
                      const OutputRows& out) {
  const auto write_row = workspace_.kernels().normalize;
  const auto result = [&](int choice) {
    return floats_in(results_) + static_cast<size_t>(slot_of_choice_[choice]) * width +
           columns.first;
  };
  workspace_.pool().parallel_for(rows, [&](int row, int) {
    const int first = row * choices_per_row;
    for (int choice = first; choice < first + choices_per_row; ++choice) {
      write_row(result(choice), columns.count, {},
                {.adds = choice > first, .scale = choices_[choice].weight}, result(first));
    }
    write_row(result(first), columns.count, {}, out.write,
              out.values + row * out.stride + columns.first);
  });
}

}  // namespace tokenmill::cpu
