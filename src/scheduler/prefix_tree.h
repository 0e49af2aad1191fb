#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// Stands for the first whole pages of a sequence.
using PrefixId = int32_t;
inline constexpr PrefixId kEmptyPrefix = -1;

// A prefix, as one page more than a shorter one.
struct PrefixKey {
  PrefixId previous = kEmptyPrefix;
  std::string_view context;  // Whatever else decides that page's contents.
  std::span<const TokenId> tokens;
};

// The prefixes that are held, or that lead to one that is, and the last page of each in every cache
// group. A prefix can outlive its pages, as it does behind a window. Keys are compared in full and
// never hashed, so no crafted prompt can collide with another's.
class PrefixTree {
 public:
  explicit PrefixTree(int groups) : groups_(groups) {}

  int size() const { return static_cast<int>(ids_.size()); }
  std::optional<PrefixId> find(const PrefixKey& key) const;

  // Adds the prefix if it is new.
  PrefixId hold(const PrefixKey& key);
  void hold(PrefixId id);
  void let_go(PrefixId id);

  PageId page(PrefixId id, int group) const { return nodes_[id].pages[group]; }
  void set_page(PrefixId id, int group, PageId page) { nodes_[id].pages[group] = page; }

 private:
  struct StoredKey {
    PrefixId previous;
    std::string context;
    std::vector<TokenId> tokens;

    operator PrefixKey() const { return {previous, context, tokens}; }
  };

  struct Order {
    using is_transparent = void;
    bool operator()(const PrefixKey& a, const PrefixKey& b) const;
  };

  using Ids = std::map<StoredKey, PrefixId, Order>;

  struct Node {
    Ids::iterator entry;
    int holders = 0;  // Longer prefixes included.
    std::vector<PageId> pages;
  };

  int groups_;
  Ids ids_;
  std::vector<Node> nodes_;
  std::vector<PrefixId> unused_;
};

}  // namespace tokenmill
