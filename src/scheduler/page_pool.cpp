#include "scheduler/page_pool.h"

#include "base/error.h"

namespace tokenmill {

PageId PagePool::allocate() {
  check(available() > 0, "a page is available");
  // Memory grows only to save a cached page, and only while the cache may grow.
  const bool may_grow = idle() < available() && idle() < max_idle_;
  const bool reuses = !spare_.empty() || (!cached_.empty() && !may_grow);
  const PageId page = reuses ? take_idle() : take_unbacked();
  pages_[page].holders = 1;
  ++held_;
  return page;
}

void PagePool::share(PageId page) {
  if (pages_[page].holders++ > 0) return;
  cached_.erase(pages_[page].place);
  ++held_;
}

void PagePool::drop(PageId page) {
  check(is_held(page), "a dropped page is held");
  if (--pages_[page].holders > 0) return;
  --held_;
  if (index_.contains(page)) {
    pages_[page].place = cached_.insert(cached_.end(), page);
  } else {
    spare_.push_back(page);
  }
}

std::vector<PageId> PagePool::trim() {
  std::vector<PageId> excess;
  while (idle() > max_idle_) excess.push_back(take_idle());
  given_up_.insert(given_up_.end(), excess.begin(), excess.end());
  return excess;
}

PageId PagePool::take_idle() {
  if (!spare_.empty()) {
    const PageId page = spare_.back();
    spare_.pop_back();
    return page;
  }
  const PageId page = cached_.front();
  cached_.pop_front();
  index_.erase(page);
  return page;
}

PageId PagePool::take_unbacked() {
  if (given_up_.empty()) {
    pages_.emplace_back();
    return static_cast<PageId>(pages_.size() - 1);
  }
  const PageId page = given_up_.back();
  given_up_.pop_back();
  return page;
}

}  // namespace tokenmill
