#include "engine/drafting/model_drafter.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"
#include "sampling/random_draw.h"

namespace tokenmill {
namespace {

// The share of guesses that is taken to be right until it has been measured.
constexpr double kFirstGuess = 0.75;
// A long prompt is read over several steps, so that no stream stalls.
constexpr int kCatchUpRows = 128;
// After a draft that was right throughout, its last token and the target's own are missing.
constexpr int kUsualLag = 2;

int known_length(const Draft& draft) { return static_cast<int>(draft.known.size()); }

}  // namespace

ModelDrafter::ModelDrafter(const EngineConfig& config, std::unique_ptr<Worker> worker,
                           ThreadPool& pool, int cache_groups)
    : vocab_size_(config.vocab_size),
      page_tokens_(config.scheduler.page_tokens),
      groups_(cache_groups),
      catch_up_rows_(std::min(kCatchUpRows, config.scheduler.max_step_rows)),
      worker_(std::move(worker)),
      pool_(pool),
      samplers_(pool.size(), Sampler(config.logprobs_mode)) {}

void ModelDrafter::add(SequenceId id, std::string_view cache_salt) {
  sequences_[id].prefixes = {std::hash<std::string_view>()(cache_salt)};
}

void ModelDrafter::release(std::span<const PageId> pages) {
  for (const PageId page : pages) {
    for (int group = 0; group < groups_; ++group) worker_->release({{own_page(page, group)}});
    const size_t start = static_cast<size_t>(page) * page_tokens_;
    if (start < stamps_.size()) std::fill_n(&stamps_[start], page_tokens_, 0);
  }
}

void ModelDrafter::forecast(Draft& draft) {
  Sequence& sequence = sequences_.at(draft.id);
  learn(sequence, draft.known);
  const double rate = sequence.rate.estimate(pooled_.estimate(kFirstGuess));
  for (double chance = rate; std::ssize(draft.chances) < draft.length; chance *= rate) {
    draft.chances.push_back(chance);
  }
}

void ModelDrafter::learn(Sequence& sequence, std::span<const TokenId> known) {
  // Only a draft can show that drafting pays again, so a poor record must fade without one.
  if (sequence.guesses.empty()) sequence.rate.fade(HitRate::kOwnMemory);

  std::vector<uint64_t>& prefixes = sequence.prefixes;
  prefixes.resize(prefixes.size() - sequence.guesses.size());
  size_t position = prefixes.size() - 1;
  for (const TokenId guess : sequence.guesses) {
    if (position == known.size()) break;  // The draft was given up for a late mask.
    const bool hit = guess == known[position++];
    sequence.rate.record(hit, HitRate::kOwnMemory);
    pooled_.record(hit, HitRate::kPooledMemory);
    if (!hit) break;
  }
  sequence.guesses.clear();
  for (const TokenId token : known.subspan(prefixes.size() - 1)) {
    prefixes.push_back(split_mix(prefixes.back(), token));
  }
}

Drafter::Duration ModelDrafter::write(std::span<Draft> drafts) {
  catch_up(drafts);
  const auto start = EngineClock::now();
  int passes = 0;
  while (extend(drafts, passes)) ++passes;
  if (passes > 0) return Duration(EngineClock::now() - start) / passes;
  pooled_.fade(HitRate::kPooledMemory);
  return {};
}

// A sequence that is still behind after this gets no draft.
void ModelDrafter::catch_up(std::span<Draft> drafts) {
  int rows_left = catch_up_rows_;
  for (Draft& draft : drafts) {
    if (draft.length == 0) continue;
    const int first = first_missing(draft);
    const int lag = known_length(draft) - first;
    if (lag <= kUsualLag) continue;
    const int rows = std::min(rows_left, lag - 1);
    if (rows > 0) plan_rows(draft, first, first + rows);
    if (lag - rows > kUsualLag) draft.length = 0;
    rows_left -= rows;
  }
  run_plan();
}

// Adds a token to the drafts that have `length` and want more. Returns false if there are none.
bool ModelDrafter::extend(std::span<Draft> drafts, int length) {
  for (Draft& draft : drafts) {
    if (std::ssize(draft.tokens) != length || length == draft.length) continue;
    const int end = known_length(draft) + length;
    plan_rows(draft, length == 0 ? first_missing(draft) : end - 1, end);
    plan_.logit_rows.push_back(static_cast<int32_t>(plan_.tokens.size()) - 1);
    readers_.push_back(&draft);
  }
  if (readers_.empty()) return false;
  run_plan();
  for (const Draft* draft : std::exchange(readers_, {})) {
    if (std::ssize(draft->tokens) == length) continue;  // Its logits were of no use.
    Sequence& sequence = sequences_.at(draft->id);
    sequence.guesses.push_back(draft->tokens.back());
    sequence.prefixes.push_back(split_mix(sequence.prefixes.back(), draft->tokens.back()));
  }
  return true;
}

void ModelDrafter::read_logits(int first, std::span<float> logits) {
  const size_t width = vocab_size_;
  pool_.parallel_for(static_cast<int>(logits.size() / width), [&](int row, int thread) {
    Draft& draft = *readers_[first + row];
    const int position = known_length(draft) + static_cast<int>(draft.tokens.size());
    const std::optional<TokenId> token =
        draft.choice->guess(samplers_[thread], logits.subspan(row * width, width), position);
    if (token) draft.tokens.push_back(*token);
  });
}

uint64_t& ModelDrafter::stamp(const Draft& draft, int position) {
  const size_t start = static_cast<size_t>(draft.pages[position / page_tokens_]) * page_tokens_;
  if (start >= stamps_.size()) stamps_.resize(start + page_tokens_);
  return stamps_[start + position % page_tokens_];
}

// At the latest, the last known position: its logits are needed.
int ModelDrafter::first_missing(const Draft& draft) {
  const std::vector<uint64_t>& prefixes = sequences_.at(draft.id).prefixes;
  int position = 0;
  while (position + 1 < known_length(draft) && stamp(draft, position) == prefixes[position + 1]) {
    ++position;
  }
  return position;
}

// Stamps the rows at once, so that a later sequence of the plan does not write a shared page again.
void ModelDrafter::plan_rows(const Draft& draft, int first, int end) {
  const std::vector<uint64_t>& prefixes = sequences_.at(draft.id).prefixes;
  const auto pages = draft.pages.first(divide_up(end, page_tokens_));
  plan_.sequences.push_back({.first_row = static_cast<int32_t>(plan_.tokens.size()),
                             .row_count = end - first,
                             .first_position = first,
                             .table_offset = static_cast<int32_t>(plan_.page_tables.size()),
                             .table_length = static_cast<int32_t>(pages.size())});
  for (int group = 0; group < groups_; ++group) {
    for (const PageId page : pages) plan_.page_tables.push_back(own_page(page, group));
  }
  for (int position = first; position < end; ++position) {
    const int guessed = position - known_length(draft);
    plan_.tokens.push_back(guessed < 0 ? draft.known[position] : draft.tokens[guessed]);
    stamp(draft, position) = prefixes[position + 1];
  }
}

void ModelDrafter::run_plan() {
  if (plan_.tokens.empty()) return;
  worker_->submit(plan_);
  worker_->collect([this](int first, std::span<float> logits) { read_logits(first, logits); });
  plan_ = {};
}

}  // namespace tokenmill
