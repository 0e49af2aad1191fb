#pragma once

#include <list>
#include <optional>
#include <vector>

#include "plan/ids.h"
#include "scheduler/prefix_index.h"

namespace tokenmill {

// Reference counts for the KV pages, and the prefix cache. A page that nobody holds is one of:
//   cached    it can be found by its contents, until it is the least recently used and is needed
//   spare     its contents are of no use, but it still takes memory
//   unbacked  it takes no memory: never used, or given up by trim()
class PagePool {
 public:
  PagePool(int pages, int max_idle_pages) : capacity_(pages), max_idle_(max_idle_pages) {}

  int held() const { return held_; }
  int available() const { return capacity_ - held_; }
  bool is_held(PageId page) const { return pages_[page].holders > 0; }

  // One must be available.
  PageId allocate();
  // Takes a reference to a page that find() gave.
  void share(PageId page);
  // Drop a sequence's pages last to first, so that a prefix is evicted from its end.
  void drop(PageId page);

  std::optional<PageId> find(const PageKey& key) const { return index_.find(key); }
  void publish(const PageKey& key, PageId page) { index_.insert(key, page); }

  // Gives up idle pages beyond the limit. The caller frees their memory before allocating again.
  std::vector<PageId> trim();

 private:
  struct Page {
    int holders = 0;
    std::list<PageId>::iterator place;  // In cached_, while it is there.
  };

  int idle() const { return static_cast<int>(spare_.size() + cached_.size()); }
  PageId take_idle();
  PageId take_unbacked();

  int capacity_;
  int max_idle_;
  int held_ = 0;
  std::vector<Page> pages_;   // Only those that have ever been used.
  std::list<PageId> cached_;  // Least recently used first.
  std::vector<PageId> spare_;
  std::vector<PageId> given_up_;
  PrefixIndex index_;
};

}  // namespace tokenmill
