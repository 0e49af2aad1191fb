#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/cpu/packed_adapter.h"
#include "backend/cpu/workspace.h"

namespace tokenmill::cpu {

// Applies each row's adapter. One job shrinks the rows to their ranks. Then the matrix's own job
// expands those, a panel at a time, and adds them to its sums.
class LowRank {
 public:
  explicit LowRank(Workspace& workspace) : workspace_(workspace) {}

  // Grows the work space to suit so many rows, and such an adapter.
  void reserve(int rows, int rank_vectors);
  size_t scratch_bytes() const { return shrunk_.size() + expanded_.size(); }
  void poison() const;

  void use(std::span<const Adapter* const> by_row);

  // Returns false, having done nothing, if no row has an update to the section.
  bool shrink(const PackedSection& section, const InputRows& in);
  // After shrink(): the updates to a panel for some rows, which last until the thread's next call.
  PanelUpdates expand(int panel, int first_row, int rows, int thread) const;

 private:
  // Rows with one adapter: a run of `order_`.
  struct Group {
    const PackedAdapter* adapter;
    int first;
    int count;
    const PackedUpdate* update = nullptr;  // To the matrix at hand.
  };

  void list_tiles();
  void normalize_rows(const Group& tile, const InputRows& in, float* to, size_t stride) const;
  ThinProduct shrinking(const Group& tile, int rank_vector, const float* inputs) const;

  Workspace& workspace_;
  int max_rows_ = 0;
  int rank_vectors_ = 0;

  int rows_ = 0;
  std::vector<int32_t> order_;  // The rows that have an adapter, by adapter and then ascending.
  std::vector<Group> groups_;

  std::vector<Group> tiles_;  // The groups that have an update, in pieces.
  std::vector<uint8_t> has_update_;
  MemoryRegion shrunk_;    // [place in order_][rank]
  MemoryRegion expanded_;  // [thread][row][output of a panel]
};

}  // namespace tokenmill::cpu
