#include "scheduler/prefix_tree.h"

#include <algorithm>
#include <utility>

namespace tokenmill {

bool PrefixTree::Order::operator()(const PrefixKey& a, const PrefixKey& b) const {
  if (a.previous != b.previous) return a.previous < b.previous;
  if (a.context != b.context) return a.context < b.context;
  return std::ranges::lexicographical_compare(a.tokens, b.tokens);
}

std::optional<PrefixId> PrefixTree::find(const PrefixKey& key) const {
  const auto entry = ids_.find(key);
  if (entry == ids_.end()) return std::nullopt;
  return entry->second;
}

PrefixId PrefixTree::hold(const PrefixKey& key) {
  if (const std::optional<PrefixId> known = find(key)) {
    hold(*known);
    return *known;
  }
  if (unused_.empty()) {
    unused_.push_back(static_cast<PrefixId>(nodes_.size()));
    nodes_.push_back({.pages = std::vector<PageId>(groups_, kNoPage)});
  }
  const PrefixId id = unused_.back();
  unused_.pop_back();
  StoredKey stored{key.previous, std::string(key.context), {key.tokens.begin(), key.tokens.end()}};
  nodes_[id].entry = ids_.emplace(std::move(stored), id).first;
  hold(id);
  hold(key.previous);
  return id;
}

void PrefixTree::hold(PrefixId id) {
  if (id != kEmptyPrefix) ++nodes_[id].holders;
}

void PrefixTree::let_go(PrefixId id) {
  while (id != kEmptyPrefix && --nodes_[id].holders == 0) {
    unused_.push_back(id);
    id = ids_.extract(nodes_[id].entry).key().previous;
  }
}

}  // namespace tokenmill
