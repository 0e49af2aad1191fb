#include "scheduler/page_pool.h"

#include <utility>

#include "base/error.h"

namespace tokenmill {

PagePool::PagePool(const SchedulerConfig& config)
    : capacity_(config.pages),
      max_idle_(config.max_idle_pages),
      keeps_cached_(config.prefix_caching),
      prefixes_(static_cast<int>(config.windows.size())) {}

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
  check(holders(page) > 0, "a dropped page is held");
  if (--pages_[page].holders > 0) return;
  --held_;
  if (!keeps_cached_) unpublish(page);
  if (pages_[page].prefix != kEmptyPrefix) {
    pages_[page].place = cached_.insert(cached_.end(), page);
  } else {
    spare_.push_back(page);
  }
}

void PagePool::publish(PageId page, PrefixId prefix, int group) {
  check(pages_[page].prefix == kEmptyPrefix && prefixes_.page(prefix, group) == kNoPage,
        "a page is published once");
  pages_[page].prefix = prefix;
  pages_[page].group = group;
  prefixes_.hold(prefix);
  prefixes_.set_page(prefix, group, page);
}

void PagePool::unpublish(PageId page) {
  const PrefixId prefix = std::exchange(pages_[page].prefix, kEmptyPrefix);
  if (prefix == kEmptyPrefix) return;
  prefixes_.set_page(prefix, pages_[page].group, kNoPage);
  prefixes_.let_go(prefix);
}

void PagePool::unpublish_all() {
  for (PageId page = 0; page < std::ssize(pages_); ++page) unpublish(page);
  spare_.insert(spare_.end(), cached_.begin(), cached_.end());
  cached_.clear();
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
  unpublish(page);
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
