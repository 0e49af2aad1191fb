#include "scheduler/prefix_index.h"

#include <algorithm>

#include "base/error.h"

namespace tokenmill {

bool PrefixIndex::Order::operator()(const PageKey& a, const PageKey& b) const {
  if (a.previous != b.previous) return a.previous < b.previous;
  if (a.salt != b.salt) return a.salt < b.salt;
  return std::ranges::lexicographical_compare(a.tokens, b.tokens);
}

std::optional<PageId> PrefixIndex::find(const PageKey& key) const {
  const auto entry = pages_.find(key);
  if (entry == pages_.end()) return std::nullopt;
  return entry->second;
}

void PrefixIndex::insert(const PageKey& key, PageId page) {
  StoredKey stored{key.previous, std::string(key.salt), {key.tokens.begin(), key.tokens.end()}};
  const auto [entry, is_new] = pages_.emplace(std::move(stored), page);
  check(is_new && entries_.emplace(page, entry).second, "a page and a key are indexed once");
}

void PrefixIndex::erase(PageId page) {
  const auto follower = pages_.lower_bound(PageKey{page});
  check(follower == pages_.end() || follower->first.previous != page,
        "a cached page outlives those that follow it");
  pages_.erase(entries_.at(page));
  entries_.erase(page);
}

}  // namespace tokenmill
