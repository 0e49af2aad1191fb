#include "backend/cpu/attention.h"

#include <algorithm>
#include <array>

#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

using Blocks = std::array<const std::byte*, kSegmentBlocks>;
using Bundle = AttentionPlan::Bundle;
using Pass = AttentionPlan::Pass;
using Task = AttentionPlan::Task;

// The heads of a task are a row apart, which the hardware's prefetcher does not follow.
void prefetch_head(const HeadRows& heads, int row, int head) {
  for (int i = 0; i < heads.width; i += 16) __builtin_prefetch(heads.at(row, head) + i);
  asm volatile("");  // GCC drops calls to a function that does nothing but prefetch.
}

// A layer's queries or keys, with what is to be done to them.
class RawHeads {
 public:
  RawHeads(const HeadRows& heads, const HeadRows& rotary_parts, const Norm& norm,
           const AttentionSpec& spec)
      : heads_(heads),
        rotary_parts_(rotary_parts),
        angles_{.rows = spec.angles != nullptr ? &host(*spec.angles) : nullptr},
        style_{.norm_gains = gains_of(norm, heads.width),
               .norm_epsilon = norm.epsilon,
               .rotated_pairs = angles_.rows != nullptr ? angles_.rows->width() / 2 : 0,
               .pairs_neighbours = spec.pairs == RotaryPairs::neighbours} {}

  void prefetch(int row, int head) const { prefetch_head(heads_, row, head); }

  RawHead at(int row, int head) const {
    RawHead raw = style_;
    raw.values = heads_.at(row, head);
    raw.rotary_part = rotary_parts_.at(row, head);
    raw.angles = angles_.at(row, 0);
    return raw;
  }

 private:
  HeadRows heads_;
  HeadRows rotary_parts_;
  HeadRows angles_;
  RawHead style_;
};

}  // namespace

// The three phases of one layer's attention, as tasks that any thread may run.
class Attention::LayerRun {
 public:
  LayerRun(const Attention& owner, const LayerHeads& heads, const AttentionSpec& spec,
           HostActivations& out)
      : kernels_(owner.kernels_),
        cache_(owner.cache_),
        sizes_(owner.sizes_),
        layer_(cache_.layout().layers.at(cache_.spec().bidirectional ? 0 : spec.layer)),
        plan_(owner.plans_[layer_.group]),
        split_states_(reinterpret_cast<SoftmaxState*>(owner.split_states_.data())),
        spec_(spec),
        queries_(heads.queries, heads.rotary_queries, spec.query_norm, spec),
        keys_(heads.keys, heads.rotary_keys, spec.key_norm, spec),
        values_(heads.values),
        out_(out) {}

  const AttentionPlan& plan() const { return plan_; }

  void write_block(const AttentionPlan::BlockWrite& write, int head) const {
    std::byte* block =
        cache_.block(write.table, write.first_position / kBlockPositions, layer_, head);
    for (int row = write.first_row; row < write.first_row + write.rows; ++row) {
      keys_.prefetch(row, head);
      prefetch_head(values_, row, head);
    }
    // Every write touches most lines of the block, and attention is about to read them all.
    for (size_t line = 0; line < layer_.block.bytes; line += 64)
      __builtin_prefetch(block + line, 1);
    for (int i = 0; i < write.rows; ++i) {
      const int row = write.first_row + i;
      kernels_.store(layer_.block, keys_.at(row, head), values_.at(row, head),
                     write.first_position % kBlockPositions + i, block);
    }
  }

  void run_task(const Task& task, int team, const Scratch& scratch) const {
    const Bundle& bundle = plan_.bundles[task.bundle];
    prepare_queries(bundle, team, scratch);
    std::optional<Pass> pass = plan_.first_pass(task);
    Blocks blocks = pass ? blocks_of(*pass, team) : Blocks{};
    while (pass) {
      const std::optional<Pass> next = plan_.pass_after(task, *pass);
      const Blocks next_blocks =
          next ? blocks_of(*next, team) : blocks_after(task, team).value_or(blocks);
      run_pass(bundle, *pass, team, blocks, next_blocks, scratch);
      pass = next;
      blocks = next_blocks;
    }
    if (plan_.splits_segments) return;
    for_each_row(bundle, team, [&](int index, const AttentionPlan::Token& token, int head) {
      finish(scratch.states[index], token.row, head);
    });
  }

  void merge_segments(const Bundle& bundle, int team) const {
    for_each_row(bundle, team, [&](int index, const AttentionPlan::Token& token, int head) {
      const int first = token.reach.first_segment();
      SoftmaxState& state = split_states(bundle, team, first)[index];
      for (int segment = first + 1; segment < token.reach.end_segment(); ++segment) {
        kernels_.merge(layer_.block, split_states(bundle, team, segment)[index], state);
      }
      finish(state, token.row, head);
    });
  }

 private:
  // Calls visit(index, token, query head) for each query row of a bundle.
  template <class Visit>
  void for_each_row(const Bundle& bundle, int team, const Visit& visit) const {
    int index = 0;
    for (const AttentionPlan::Token& token : plan_.tokens_of(bundle)) {
      for (int i = 0; i < sizes_.team_heads; ++i) {
        visit(index++, token, team * sizes_.team_heads + i);
      }
    }
  }

  void prepare_queries(const Bundle& bundle, int team, const Scratch& scratch) const {
    for_each_row(bundle, team, [&](int, const AttentionPlan::Token& token, int head) {
      queries_.prefetch(token.row, head);
    });
    for_each_row(bundle, team, [&](int index, const AttentionPlan::Token& token, int head) {
      kernels_.prepare_query(layer_.block, queries_.at(token.row, head), spec_.scale,
                             scratch.queries + index * kPreparedQueryBytes);
    });
  }

  void run_pass(const Bundle& bundle, const Pass& pass, int team, const Blocks& blocks,
                const Blocks& next_blocks, const Scratch& scratch) const {
    const int heads = sizes_.team_heads;
    const int start = pass.segment * kSegmentPositions;
    for (int i = pass.first_token; i < pass.end_token; ++i) {
      const AttentionPlan::Reach& reach = plan_.tokens_of(bundle)[i].reach;
      std::fill_n(scratch.reaches + i * heads, heads,
                  RowReach{.first = std::max(reach.first - start, 0),
                           .end = std::min(reach.end - start, kSegmentPositions),
                           .merge = reach.first < start && !plan_.splits_segments});
    }
    SoftmaxState* states =
        plan_.splits_segments ? split_states(bundle, team, pass.segment) : scratch.states;
    const int first = pass.first_token * heads;
    kernels_.attend({.layout = &layer_.block,
                     .blocks = blocks.data(),
                     .next_blocks = next_blocks.data(),
                     .queries = scratch.queries + first * kPreparedQueryBytes,
                     .reaches = scratch.reaches + first,
                     .rows = pass.end_token * heads - first,
                     .soft_cap = spec_.soft_cap,
                     .states = states + first,
                     .latent_values = scratch.latent_values});
  }

  // Only blocks within the pass's reach: the pages of others may be freed, or not yet given.
  Blocks blocks_of(const Pass& pass, int team) const {
    const int head = team / sizes_.teams_per_kv_head;
    Blocks blocks;
    for (int i = 0; i < kSegmentBlocks; ++i) {
      const int index =
          std::clamp(pass.segment * kSegmentBlocks + i, pass.reach.first / kBlockPositions,
                     (pass.reach.end - 1) / kBlockPositions);
      blocks[i] = cache_.block(pass.reach.table, index, layer_, head);
    }
    return blocks;
  }

  // What a thread is likely to read when it has finished a task: it takes them in order.
  std::optional<Blocks> blocks_after(const Task& task, int team) const {
    const bool last_team = team + 1 == sizes_.teams;
    if (last_team && &task == &plan_.tasks.back()) return std::nullopt;
    const std::optional<Pass> pass = plan_.first_pass(last_team ? *(&task + 1) : task);
    if (!pass) return std::nullopt;
    return blocks_of(*pass, last_team ? 0 : team + 1);
  }

  SoftmaxState* split_states(const Bundle& bundle, int team, int segment) const {
    return split_states_ + bundle.first_state +
           (team * bundle.segments() + segment - bundle.first_segment) * bundle.tokens *
               sizes_.team_heads;
  }

  void finish(const SoftmaxState& state, int row, int head) const {
    kernels_.finish(layer_.block, state, out_.row(row) + head * layer_.block.value_width);
  }

  const AttentionKernels& kernels_;
  const PagedCache& cache_;
  const AttentionSizes& sizes_;
  const PageLayout::Layer& layer_;
  const AttentionPlan& plan_;
  SoftmaxState* split_states_;
  const AttentionSpec& spec_;
  RawHeads queries_;
  RawHeads keys_;
  HeadRows values_;
  HostActivations& out_;
};

Attention::Attention(ThreadPool& pool, const AttentionKernels& kernels, const CacheSpec& spec,
                     int pages, const StepLimits& limits)
    : pool_(pool),
      kernels_(kernels),
      cache_(spec, pages),
      sizes_(spec.shape, pool.size()),
      thread_scratch_(pool.size() * scratch_per_thread()),
      split_states_(sizes_.max_split_states * sizeof(SoftmaxState)) {
  while (plans_.size() < cache_.layout().groups.size()) plans_.emplace_back(sizes_, limits);
}

size_t Attention::scratch_bytes() const {
  return thread_scratch_.size() + split_states_.size() +
         (cache_.spec().bidirectional ? cache_.bytes() : 0);
}

void Attention::begin_step(const StepPlan& plan) {
  cache_.check_pages(plan);
  for (const PageCopy& pages : plan.page_copies) cache_.copy(pages);
  for (int group = 0; group < std::ssize(plans_); ++group) plans_[group].build(plan, cache_, group);
}

void Attention::poison(const StepPlan& plan) {
  cache_.poison_unwritten(plan);
  fill_with_nan(thread_scratch_);
  if (std::ranges::any_of(plans_, &AttentionPlan::splits_segments)) fill_with_nan(split_states_);
}

void Attention::run(const LayerHeads& heads, const AttentionSpec& spec, HostActivations& out) {
  const LayerRun layer(*this, heads, spec, out);
  const AttentionPlan& plan = layer.plan();
  const int kv_heads = shape().kv_heads;
  const int teams = sizes_.teams;
  pool_.parallel_for(std::ssize(plan.writes) * kv_heads, [&](int task, int) {
    layer.write_block(plan.writes[task / kv_heads], task % kv_heads);
  });
  pool_.parallel_for(std::ssize(plan.tasks) * teams, [&](int task, int thread) {
    layer.run_task(plan.tasks[task / teams], task % teams, scratch_of(thread));
  });
  if (!plan.splits_segments) return;
  pool_.parallel_for(std::ssize(plan.bundles) * teams, [&](int task, int) {
    layer.merge_segments(plan.bundles[task / teams], task % teams);
  });
}

size_t Attention::latent_value_bytes() const {
  const BlockLayout& block = cache_.layout().layers.front().block;
  return block.latent ? kSegmentBlocks * block.value_bytes : 0;
}

size_t Attention::scratch_per_thread() const {
  const size_t per_row = sizeof(SoftmaxState) + kPreparedQueryBytes + sizeof(RowReach);
  return round_up(latent_value_bytes() + sizes_.max_bundle_rows * per_row, 4096);
}

Attention::Scratch Attention::scratch_of(int thread) const {
  const int rows = sizes_.max_bundle_rows;
  std::byte* values = thread_scratch_.data() + thread * scratch_per_thread();
  std::byte* states = values + latent_value_bytes();
  std::byte* queries = states + rows * sizeof(SoftmaxState);
  return {reinterpret_cast<SoftmaxState*>(states), queries,
          reinterpret_cast<RowReach*>(queries + rows * kPreparedQueryBytes), values};
}

}  // namespace tokenmill::cpu
