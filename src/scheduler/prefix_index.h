#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "plan/ids.h"

namespace tokenmill {

// Everything that decides a full page's contents. The page before it stands for all earlier
// tokens and for the salt, so only a sequence's first page names its salt.
struct PageKey {
  PageId previous = kNoPage;
  std::string_view salt;
  std::span<const TokenId> tokens;
};

// Finds pages by their contents. Keys are compared in full and never hashed, so no crafted prompt
// can collide with another's.
class PrefixIndex {
 public:
  std::optional<PageId> find(const PageKey& key) const;
  bool contains(PageId page) const { return entries_.contains(page); }
  void insert(const PageKey& key, PageId page);
  // No key may still have `page` as its previous one.
  void erase(PageId page);

 private:
  struct StoredKey {
    PageId previous;
    std::string salt;
    std::vector<TokenId> tokens;

    operator PageKey() const { return {previous, salt, tokens}; }
  };

  struct Order {
    using is_transparent = void;
    bool operator()(const PageKey& a, const PageKey& b) const;
  };

  using Pages = std::map<StoredKey, PageId, Order>;

  Pages pages_;
  std::unordered_map<PageId, Pages::iterator> entries_;
};

}  // namespace tokenmill
