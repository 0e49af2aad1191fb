#include "scheduler/page_tables.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill {

PageTables::PageTables(PagePool& pool, const SchedulerConfig& config)
    : pool_(pool), config_(config), tables_(config.windows.size()) {}

PageTables::PageTables(const PageTables& other)
    : pool_(other.pool_), config_(other.config_), tables_(other.tables_) {
  move_tip(other.tip_, other.published_);
  for (const std::vector<PageId>& table : tables_) {
    for (const PageId page : table) {
      if (page != kNoPage) pool_.share(page);
    }
  }
}

void PageTables::add_to(StepPlan& plan, SequenceSpan& span, int end) const {
  span.table_offset = static_cast<int32_t>(plan.page_tables.size());
  span.table_length = divide_up(end, config_.page_tokens);
  for (const std::vector<PageId>& table : tables_) {
    check(span.table_length <= std::ssize(table), "every planned row has a page");
    plan.page_tables.insert(plan.page_tables.end(), table.begin(),
                            table.begin() + span.table_length);
  }
}

// A prefix will do if each group has the pages that the next row sees.
PageTables::Hit PageTables::find_cached(const PageContents& contents, int max_tokens) const {
  const PrefixTree& tree = pool_.prefixes();
  Hit hit;
  std::vector<int> unbroken_from(groups());
  PrefixId previous = kEmptyPrefix;
  for (int index = 0; index < max_tokens / config_.page_tokens; ++index) {
    const std::optional<PrefixId> prefix = tree.find(key_of(contents, index, previous));
    if (!prefix) break;
    previous = hit.prefixes.emplace_back(*prefix);
    const int end = (index + 1) * config_.page_tokens;
    bool is_usable = true;
    for (int group = 0; group < groups(); ++group) {
      if (tree.page(*prefix, group) == kNoPage) unbroken_from[group] = index + 1;
      is_usable &= unbroken_from[group] <= first_page_seen(group, end);
    }
    if (is_usable) hit.tokens = end;
  }
  hit.prefixes.resize(hit.tokens / config_.page_tokens);
  for (int group = 0; group < groups(); ++group) {
    for (const PrefixId id : std::span(hit.prefixes).subspan(first_page_seen(group, hit.tokens))) {
      hit.held_pages += pool_.holders(tree.page(id, group)) > 0 ? 1 : 0;
    }
  }
  return hit;
}

void PageTables::adopt(const Hit& hit) {
  if (hit.prefixes.empty()) return;
  move_tip(hit.prefixes.back(), static_cast<int>(hit.prefixes.size()));
  for (int group = 0; group < groups(); ++group) {
    std::vector<PageId>& table = tables_[group];
    table.assign(first_page_seen(group, hit.tokens), kNoPage);
    for (const PrefixId prefix : std::span(hit.prefixes).subspan(table.size())) {
      pool_.share(table.emplace_back(pool_.prefixes().page(prefix, group)));
    }
  }
}

int PageTables::missing(int written, int length) const {
  int pages = 0;
  for (int group = 0; group < groups(); ++group) {
    const int lacking = pages_wanted(group, written, length) - std::ssize(tables_[group]);
    pages += std::max(lacking, 0) + (must_copy(group, written) ? 1 : 0);
  }
  return pages;
}

void PageTables::extend(int written, int length, std::vector<PageCopy>& copies) {
  for (int group = 0; group < groups(); ++group) {
    std::vector<PageId>& table = tables_[group];
    if (must_copy(group, written)) {
      PageId& page = table[written / config_.page_tokens];
      copies.push_back({page, pool_.allocate()});
      pool_.drop(std::exchange(page, copies.back().to));
    }
    while (std::ssize(table) < pages_wanted(group, written, length)) {
      table.push_back(pool_.allocate());
    }
  }
}

void PageTables::publish(const PageContents& contents, int written, int end) {
  PrefixTree& tree = pool_.prefixes();
  for (bool goes_on = true; goes_on && published_ < end / config_.page_tokens;) {
    const PrefixId prefix = tree.hold(key_of(contents, published_, tip_));
    goes_on = publish_last_pages(prefix, published_ < written / config_.page_tokens);
    if (goes_on) move_tip(prefix, published_ + 1);
    tree.let_go(prefix);
  }
}

// Returns false if a page has yet to give way to its twin.
bool PageTables::publish_last_pages(PrefixId prefix, bool are_written) {
  for (int group = 0; group < groups(); ++group) {
    PageId& own = tables_[group][published_];
    const PageId twin = pool_.prefixes().page(prefix, group);
    if (twin == kNoPage) {
      pool_.publish(own, prefix, group);
    } else if (twin != own) {
      if (!are_written) return false;
      pool_.share(twin);
      pool_.drop(std::exchange(own, twin));
    }
  }
  return true;
}

void PageTables::slide_to(int position) {
  for (int group = 0; group < groups(); ++group) {
    std::vector<PageId>& table = tables_[group];
    for (int i = first_page_seen(group, position) - 1; i >= 0 && table[i] != kNoPage; --i) {
      pool_.drop(std::exchange(table[i], kNoPage));
    }
  }
}

// Last pages first, so that the cache evicts a prefix from its end.
void PageTables::cut_at(int length) {
  size_t longest = 0;
  for (const std::vector<PageId>& table : tables_) longest = std::max(longest, table.size());
  for (size_t size = longest; size > divide_up<size_t>(length, config_.page_tokens); --size) {
    for (std::vector<PageId>& table : tables_) {
      if (table.size() < size) continue;
      if (table.back() != kNoPage) pool_.drop(table.back());
      table.pop_back();
    }
  }
  if (length == 0) move_tip(kEmptyPrefix, 0);
}

int PageTables::first_page_seen(int group, int position) const {
  return first_visible(position, config_.windows[group]) / config_.page_tokens;
}

// Full attention takes a prompt's pages at once. A window takes them a step at a time.
int PageTables::pages_wanted(int group, int written, int length) const {
  const bool slides = config_.windows[group] > 0;
  const int end = slides ? written + std::min(length - written, config_.max_step_rows) : length;
  return divide_up(end, config_.page_tokens);
}

bool PageTables::must_copy(int group, int written) const {
  return written % config_.page_tokens != 0 &&
         pool_.holders(tables_[group][written / config_.page_tokens]) > 1;
}

PrefixKey PageTables::key_of(const PageContents& contents, int index, PrefixId previous) const {
  const auto context = contents.contexts.find(index);
  return {previous, context == contents.contexts.end() ? std::string_view() : context->second,
          contents.tokens.subspan(index * config_.page_tokens, config_.page_tokens)};
}

void PageTables::move_tip(PrefixId prefix, int pages) {
  pool_.prefixes().hold(prefix);
  pool_.prefixes().let_go(std::exchange(tip_, prefix));
  published_ = pages;
}

}  // namespace tokenmill
