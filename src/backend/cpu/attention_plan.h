#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/paged_cache.h"

namespace tokenmill::cpu {

// How query heads and rows are shared out, which no step changes.
struct AttentionSizes {
  AttentionSizes(const CacheShape& shape, int threads);

  // A team is the query heads that read one key head together: all of them, unless they are many.
  int team_heads;
  int teams;
  int teams_per_kv_head;
  int max_bundle_rows;  // Query rows: tokens times team_heads.
  int max_split_states;
  int wanted_tasks;
};

// How a step's attention is shared out. It is made once for each cache group, and serves all its
// layers and teams.
struct AttentionPlan {
  // Rows that fall in one cache block, which one thread writes.
  struct BlockWrite {
    const PageId* table;
    int first_row;
    int first_position;
    int rows;
  };

  // The positions [first, end) of a sequence.
  struct Reach {
    const PageId* table;
    int first;
    int end;

    int first_segment() const { return first / kSegmentPositions; }
    int end_segment() const { return (end - 1) / kSegmentPositions + 1; }
    bool touches(int segment) const {
      return segment >= first_segment() && segment < end_segment();
    }
  };

  // Tokens are ordered so that those with common pages are neighbours.
  struct Token {
    Reach reach;
    int row;
    int shared_segments;  // How many it has in common with the token before it.
  };

  // Neighbouring tokens that pass over the keys together, reading common segments once.
  struct Bundle {
    int first_token;
    int tokens;
    int first_segment;
    int end_segment;
    // With too few bundles for the threads, segments are shared out as well. Each leaves its
    // states, as [team][segment][query row] from this index, to be merged afterwards.
    int first_state;

    int segments() const { return end_segment - first_segment; }
  };

  struct Task {
    int bundle;
    int first_segment;
    int end_segment;
  };

  // A run of a bundle's tokens that reach a segment through the same pages.
  struct Pass {
    int segment;
    int first_token;
    int end_token;
    Reach reach;  // Of them all.
  };

  AttentionPlan(const AttentionSizes& sizes, const StepLimits& limits);

  void build(const StepPlan& plan, const PagedCache& cache, int group);

  std::span<const Token> tokens_of(const Bundle& bundle) const {
    return std::span(tokens).subspan(bundle.first_token, bundle.tokens);
  }
  std::optional<Pass> first_pass(const Task& task) const {
    return find_pass(task, task.first_segment, 0);
  }
  std::optional<Pass> pass_after(const Task& task, const Pass& pass) const {
    return find_pass(task, pass.segment, pass.end_token);
  }

  std::vector<BlockWrite> writes;
  std::vector<Token> tokens;
  std::vector<Bundle> bundles;
  std::vector<Task> tasks;
  bool splits_segments = false;

 private:
  struct Sequence {
    const SequenceSpan* span;
    std::span<const PageId> table;
  };

  void list_writes();
  void order_tokens(const CacheSpec& spec, int window);
  void form_bundles();
  void list_tasks();
  std::optional<Pass> find_pass(const Task& task, int segment, int first_token) const;

  AttentionSizes sizes_;
  std::vector<Sequence> sequences_;
};

}  // namespace tokenmill::cpu
