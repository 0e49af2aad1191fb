#include "backend/cpu/attention.h"

#include <algorithm>

#include "base/rounding.h"

namespace tokenmill::cpu {
namespace {

size_t scratch_per_thread(int rows) {
  return round_up(rows * (sizeof(SoftmaxState) + kPreparedQueryBytes + sizeof(int)), 4096);
}

// The heads of a task are a row apart, which the hardware's prefetcher does not follow.
void prefetch_head(const float* head, const BlockLayout& layout) {
  for (int i = 0; i < layout.head_width; i += 16) __builtin_prefetch(head + i);
}

}  // namespace

struct Attention::LayerStep {
  const HostActivations& qkv;
  const HostActivations& angles;
  const AttentionSpec& spec;
  const BlockLayout& layout;
  const float* query_gains;
  const float* key_gains;
  HostActivations& out;

  const float* head(int row, int index) const { return qkv.row(row) + index * layout.head_width; }
};

// One entry for each query row of a bundle.
struct Attention::Scratch {
  SoftmaxState* states;
  std::byte* queries;
  int* lengths;
};

Attention::Attention(ThreadPool& pool, const AttentionKernels& kernels, const CacheSpec& spec,
                     int pages, const StepLimits& limits)
    : pool_(pool),
      kernels_(kernels),
      cache_(spec, pages),
      plan_(spec, limits, pool.size()),
      thread_scratch_(pool.size() * scratch_per_thread(plan_.max_bundle_rows)),
      split_states_(plan_.max_split_states * sizeof(SoftmaxState)) {}

void Attention::begin_step(const StepPlan& plan) {
  cache_.check_pages(plan);
  plan_.build(plan);
}

void Attention::poison(const StepPlan& plan) {
  cache_.poison_unwritten(plan);
  fill_with_nan(thread_scratch_);
  if (plan_.splits_segments) fill_with_nan(split_states_);
}

void Attention::run(const HostActivations& qkv, const HostActivations& angles,
                    const AttentionSpec& spec, HostActivations& out) {
  const CacheShape& shape = cache_.spec().shape;
  const int heads = shape.kv_heads;
  check(qkv.rows() == std::ssize(plan_.tokens) && angles.rows() == qkv.rows() &&
            qkv.width() == (shape.query_heads + 2 * heads) * shape.head_width &&
            angles.width() == shape.head_width && spec.layer < shape.layers,
        "attention inputs that match the plan and the cache");
  out.set_shape(qkv.rows(), shape.query_heads * shape.head_width);
  const LayerStep step{.qkv = qkv,
                       .angles = angles,
                       .spec = spec,
                       .layout = cache_.block_layout(spec.layer),
                       .query_gains = gains_of(spec.query_norm, shape.head_width),
                       .key_gains = gains_of(spec.key_norm, shape.head_width),
                       .out = out};

  pool_.parallel_for(std::ssize(plan_.writes) * heads, [&](int task, int) {
    write_block(step, plan_.writes[task / heads], task % heads);
  });
  pool_.parallel_for(std::ssize(plan_.tasks) * heads, [&](int task, int thread) {
    run_task(step, plan_.tasks[task / heads], task % heads, scratch_of(thread));
  });
  if (!plan_.splits_segments) return;
  pool_.parallel_for(std::ssize(plan_.bundles) * heads, [&](int task, int) {
    merge_segments(step, plan_.bundles[task / heads], task % heads);
  });
}

void Attention::write_block(const LayerStep& step, const AttentionPlan::BlockWrite& write,
                            int head) const {
  const CacheShape& shape = cache_.spec().shape;
  std::byte* block =
      cache_.block(write.table, write.first_position / kBlockPositions, step.spec.layer, head);
  for (int row = write.first_row; row < write.first_row + write.rows; ++row) {
    prefetch_head(step.head(row, shape.query_heads + head), step.layout);
    prefetch_head(step.head(row, shape.query_heads + shape.kv_heads + head), step.layout);
  }
  // Every write touches most lines of the block, and attention is about to read them all.
  for (size_t line = 0; line < step.layout.bytes; line += 64) __builtin_prefetch(block + line, 1);
  for (int i = 0; i < write.rows; ++i) {
    const int row = write.first_row + i;
    const RawHead key{step.head(row, shape.query_heads + head), step.angles.row(row),
                      step.key_gains, step.spec.key_norm.epsilon};
    kernels_.store(step.layout, key, step.head(row, shape.query_heads + shape.kv_heads + head),
                   write.first_position % kBlockPositions + i, block);
  }
}

void Attention::run_task(const LayerStep& step, const AttentionPlan::Task& task, int head,
                         const Scratch& scratch) const {
  const AttentionPlan::Bundle& bundle = plan_.bundles[task.bundle];
  const std::span tokens(&plan_.tokens[bundle.first_token], bundle.tokens);
  const int group = plan_.group_heads;
  const int layer = step.spec.layer;
  for (int row = 0; row < bundle.tokens * group; ++row) {
    prefetch_head(step.head(tokens[row / group].row, head * group + row % group), step.layout);
  }
  for (int row = 0; row < bundle.tokens * group; ++row) {
    const int step_row = tokens[row / group].row;
    const RawHead query{step.head(step_row, head * group + row % group), step.angles.row(step_row),
                        step.query_gains, step.spec.query_norm.epsilon};
    kernels_.prepare_query(step.layout, query, step.spec.scale,
                           scratch.queries + row * kPreparedQueryBytes);
  }

  for (int segment = task.first_segment; segment < task.end_segment; ++segment) {
    const int start = segment * kSegmentPositions;
    SoftmaxState* states =
        plan_.splits_segments ? split_states(bundle, head, segment) : scratch.states;
    // Each run of tokens that reach this segment through the same pages is one pass over it.
    for (int first = 0, end = 1; first < bundle.tokens; first = end++) {
      if (tokens[first].position < start) continue;
      while (end < bundle.tokens && tokens[end].shared_segments > segment &&
             tokens[end].position >= start) {
        ++end;
      }
      for (int t = first; t < end; ++t) {
        std::fill_n(scratch.lengths + t * group, group,
                    std::min(tokens[t].position + 1 - start, kSegmentPositions));
      }
      const AttentionPlan::Token& furthest = *std::ranges::max_element(
          tokens.subspan(first, end - first), {}, &AttentionPlan::Token::position);
      const Blocks blocks = blocks_of(furthest, segment, layer, head);
      // What this thread is likely to read next.
      Blocks next = blocks;
      if (segment + 1 < task.end_segment && furthest.position >= start + kSegmentPositions) {
        next = blocks_of(furthest, segment + 1, layer, head);
      } else if (end < bundle.tokens) {
        next = blocks_of(tokens[end], segment, layer, head);
      } else if (head + 1 < cache_.spec().shape.kv_heads) {
        next = blocks_of(furthest, task.first_segment, layer, head + 1);
      } else if (&task != &plan_.tasks.back()) {
        const AttentionPlan::Task& following = *(&task + 1);
        next = blocks_of(plan_.tokens[plan_.bundles[following.bundle].first_token],
                         following.first_segment, layer, 0);
      }
      kernels_.attend({.layout = &step.layout,
                       .blocks = blocks.data(),
                       .next_blocks = next.data(),
                       .queries = scratch.queries + first * group * kPreparedQueryBytes,
                       .lengths = scratch.lengths + first * group,
                       .rows = (end - first) * group,
                       .merge = segment > 0 && !plan_.splits_segments,
                       .states = states + first * group});
    }
  }

  if (plan_.splits_segments) return;
  for (int row = 0; row < bundle.tokens * group; ++row) {
    finish_row(step, bundle, head, row, scratch.states[row]);
  }
}

void Attention::merge_segments(const LayerStep& step, const AttentionPlan::Bundle& bundle,
                               int head) const {
  for (int row = 0; row < bundle.tokens * plan_.group_heads; ++row) {
    const int position = plan_.tokens[bundle.first_token + row / plan_.group_heads].position;
    SoftmaxState& state = split_states(bundle, head, 0)[row];
    for (int segment = 1; segment <= position / kSegmentPositions; ++segment) {
      kernels_.merge(step.layout, split_states(bundle, head, segment)[row], state);
    }
    finish_row(step, bundle, head, row, state);
  }
}

void Attention::finish_row(const LayerStep& step, const AttentionPlan::Bundle& bundle, int head,
                           int row, const SoftmaxState& state) const {
  const int group = plan_.group_heads;
  float* heads = step.out.row(plan_.tokens[bundle.first_token + row / group].row);
  kernels_.finish(step.layout, state,
                  heads + (head * group + row % group) * step.layout.head_width);
}

Attention::Blocks Attention::blocks_of(const AttentionPlan::Token& token, int segment, int layer,
                                       int head) const {
  Blocks blocks;
  for (int i = 0; i < kSegmentBlocks; ++i) {
    const int index = std::min(segment * kSegmentBlocks + i, token.position / kBlockPositions);
    blocks[i] = cache_.block(token.table, index, layer, head);
  }
  return blocks;
}

SoftmaxState* Attention::split_states(const AttentionPlan::Bundle& bundle, int head,
                                      int segment) const {
  return reinterpret_cast<SoftmaxState*>(split_states_.data()) + bundle.first_state +
         (head * bundle.segments + segment) * bundle.tokens * plan_.group_heads;
}

Attention::Scratch Attention::scratch_of(int thread) const {
  const int rows = plan_.max_bundle_rows;
  std::byte* states = thread_scratch_.data() + thread * scratch_per_thread(rows);
  std::byte* queries = states + rows * sizeof(SoftmaxState);
  return {reinterpret_cast<SoftmaxState*>(states), queries,
          reinterpret_cast<int*>(queries + rows * kPreparedQueryBytes)};
}

}  // namespace tokenmill::cpu
