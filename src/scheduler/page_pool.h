#pragma once

#include <list>
#include <vector>

#include "plan/ids.h"
#include "scheduler/prefix_tree.h"
#include "scheduler/scheduler_config.h"

namespace tokenmill {

// Reference counts for the KV pages, and the prefix cache. A page that nobody holds is one of:
//   cached    it can be found by its contents, until it is the least recently used and is needed
//   spare     its contents are of no use, but it still takes memory
//   unbacked  it takes no memory: never used, or given up by trim()
class PagePool {
 public:
  // Without prefix caching, a page can be found only while it is held.
  explicit PagePool(const SchedulerConfig& config);

  int held() const { return held_; }
  int available() const { return capacity_ - held_; }
  int holders(PageId page) const { return pages_[page].holders; }

  // One must be available.
  PageId allocate();
  // Takes a reference to a page that is held or cached.
  void share(PageId page);
  // Drop a sequence's pages last to first, so that a prefix is evicted from its end.
  void drop(PageId page);

  PrefixTree& prefixes() { return prefixes_; }
  const PrefixTree& prefixes() const { return prefixes_; }
  // Makes a held page the last of `prefix`, which has none in that group.
  void publish(PageId page, PrefixId prefix, int group);
  void unpublish_all();

  // Gives up idle pages beyond the limit. The caller frees their memory before allocating again.
  std::vector<PageId> trim();

 private:
  struct Page {
    int holders = 0;
    PrefixId prefix = kEmptyPrefix;  // With `group`: where it is published.
    int group = 0;
    std::list<PageId>::iterator place;  // In cached_, while it is there.
  };

  int idle() const { return static_cast<int>(spare_.size() + cached_.size()); }
  void unpublish(PageId page);
  PageId take_idle();
  PageId take_unbacked();

  int capacity_;
  int max_idle_;
  bool keeps_cached_;
  int held_ = 0;
  std::vector<Page> pages_;   // Only those that have ever been used.
  std::list<PageId> cached_;  // Least recently used first.
  std::vector<PageId> spare_;
  std::vector<PageId> given_up_;
  PrefixTree prefixes_;
};

}  // namespace tokenmill
