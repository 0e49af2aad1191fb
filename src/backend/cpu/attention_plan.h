#pragma once

#include <vector>

#include "backend/backend.h"

namespace tokenmill::cpu {

// How a step's attention is shared out. It is made once and serves every layer and key head.
struct AttentionPlan {
  // Rows that fall in one cache block, which one thread writes.
  struct BlockWrite {
    const PageId* table;
    int first_row;
    int first_position;
    int rows;
  };

  // Tokens are ordered so that those with common pages are neighbours.
  struct Token {
    const PageId* table;
    int row;
    int position;
    int shared_segments;  // How many it has in common with the token before it.
  };

  // Neighbouring tokens that pass over the keys together, reading common segments once.
  struct Bundle {
    int first_token;
    int tokens;
    int segments;
    // With too few bundles for the threads, segments are shared out as well. Each leaves its
    // states, as [key head][segment][query row] from this index, to be merged afterwards.
    int first_state;
  };

  struct Task {
    int bundle;
    int first_segment;
    int end_segment;
  };

  AttentionPlan(const CacheSpec& spec, const StepLimits& limits, int threads);

  void build(const StepPlan& plan);

  int group_heads;      // Query heads for each key head.
  int max_bundle_rows;  // Query rows: tokens times group_heads.
  int max_split_states;

  std::vector<BlockWrite> writes;
  std::vector<Token> tokens;
  std::vector<Bundle> bundles;
  std::vector<Task> tasks;
  bool splits_segments = false;

 private:
  void list_writes(const StepPlan& plan);
  void order_tokens(const StepPlan& plan);
  void form_bundles(int max_tokens);
  void list_tasks();

  int kv_heads_;
  int page_tokens_;
  int wanted_tasks_;
  std::vector<const SequenceSpan*> sorted_spans_;
};

}  // namespace tokenmill::cpu
