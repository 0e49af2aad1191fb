#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "plan/step_plan.h"
#include "scheduler/page_pool.h"
#include "scheduler/scheduler_config.h"

namespace tokenmill {

// By page: what decides its contents, and those of all later pages, beside their tokens.
using PageContexts = std::map<int, std::string>;

// What a sequence's pages are found by.
struct PageContents {
  std::span<const TokenId> tokens;
  const PageContexts& contexts;
};

// The pages that one sequence holds: a table for each cache group, with kNoPage behind a window.
// A copy shares them all, and whichever then writes to the last, partly filled page takes its own.
class PageTables {
 public:
  // Both arguments must outlive this.
  PageTables(PagePool& pool, const SchedulerConfig& config);
  PageTables(const PageTables& other);
  PageTables& operator=(const PageTables&) = delete;
  ~PageTables() { clear(); }

  std::span<const PageId> of_group(int group) const { return tables_[group]; }
  // Appends the tables for positions before `end` to the plan's, as the tables of `span`.
  void add_to(StepPlan& plan, SequenceSpan& span, int end) const;

  // The longest prefix that the cache can supply.
  struct Hit {
    int tokens = 0;
    int held_pages = 0;  // Sharing these leaves as many available as before.
    std::vector<PrefixId> prefixes;
  };
  Hit find_cached(const PageContents& contents, int max_tokens) const;
  // The tables must be empty.
  void adopt(const Hit& hit);

  // The pages to allocate before a step can write from `written` on, in a sequence of `length`.
  int missing(int written, int length) const;
  void extend(int written, int length, std::vector<PageCopy>& copies);

  // Enters the pages that are full at `end` into the prefix cache. One that is there already
  // replaces the sequence's own once that is written, so equal prefixes end up on equal page ids.
  void publish(const PageContents& contents, int written, int end);

  // Each drops pages: those that no row from `position` on can see, those past `length`, or all.
  void slide_to(int position);
  void cut_at(int length);
  void clear() { cut_at(0); }

 private:
  int groups() const { return static_cast<int>(tables_.size()); }
  int first_page_seen(int group, int position) const;
  int pages_wanted(int group, int written, int length) const;
  bool must_copy(int group, int written) const;
  PrefixKey key_of(const PageContents& contents, int index, PrefixId previous) const;
  bool publish_last_pages(PrefixId prefix, bool are_written);
  void move_tip(PrefixId prefix, int pages);

  PagePool& pool_;
  const SchedulerConfig& config_;
  std::vector<std::vector<PageId>> tables_;
  PrefixId tip_ = kEmptyPrefix;  // The prefix of `published_` pages.
  int published_ = 0;
};

}  // namespace tokenmill
