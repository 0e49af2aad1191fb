#include "cli/eval/scorer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"
#include "plan/cache_groups.h"
#include "sampling/row_kernels.h"

namespace tokenmill::eval {
namespace {

struct Softmax {
  std::ptrdiff_t top_token;
  double total_weight;
  double log_normalizer;  // A token's log-probability is its logit less this.
};

// Leaves in `weights` the probabilities times `total_weight`.
Softmax take_softmax(std::span<const float> logits, std::span<float> weights) {
  const auto top = std::ranges::max_element(logits);
  exponentiate(logits, *top, 1, weights);
  const double total = sum(weights);
  return {top - logits.begin(), total, *top + std::log(total)};
}

// `expected` is empty without a reference.
TokenScore score_token(TokenId target, std::span<const float> logits,
                       std::span<const float> expected, std::span<float> weights) {
  const Softmax ours = take_softmax(logits, weights);
  const double loss = ours.log_normalizer - logits[target];
  if (expected.empty()) return {.loss = loss};

  const Softmax theirs = take_softmax(expected, weights);
  double gap = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    gap += weights[i] * (double{expected[i]} - logits[i]);
  }
  const double divergence =
      gap / theirs.total_weight + (ours.log_normalizer - theirs.log_normalizer);
  return {.loss = loss,
          .reference_loss = theirs.log_normalizer - expected[target],
          .divergence = std::max(0.0, divergence),  // Rounding can take it just below 0.
          .same_top_token = ours.top_token == theirs.top_token};
}

std::span<const float> finite_logits(Subject& subject, int first_row, int rows) {
  const std::span<const float> logits = subject.model().logits(first_row, rows);
  if (!all_finite(logits)) throw Error("{} gives logits that are NaN or infinite", subject.name());
  return logits;
}

}  // namespace

Subject::Subject(std::string name, ModelOnBackend loaded, int window)
    : name_(std::move(name)),
      loaded_(std::move(loaded)),
      table_length_(divide_up(window, loaded_.cache.page_tokens)) {
  const int pages = table_length_ * static_cast<int>(cache_groups(loaded_.cache.shape).size());
  cache_ = loaded_.backend->make_cache(loaded_.cache, pages, loaded_.limits);
  plan_.page_tables.resize(pages);
  std::iota(plan_.page_tables.begin(), plan_.page_tables.end(), 0);
}

void Subject::advance(std::span<const TokenId> tokens, int position, int first_kept) {
  const int rows = static_cast<int>(tokens.size());
  plan_.tokens.assign(tokens.begin(), tokens.end());
  plan_.sequences = {
      {.row_count = rows, .first_position = position, .table_length = table_length_}};
  plan_.logit_rows.resize(rows - first_kept);
  std::iota(plan_.logit_rows.begin(), plan_.logit_rows.end(), first_kept);
  loaded_.model->forward(plan_, *cache_);
}

Scorer::Scorer(Subject& subject, Subject* reference, ThreadPool& pool)
    : subject_(subject),
      reference_(reference),
      pool_(pool),
      weights_(pool.size(), std::vector<float>(subject.model().vocab_size())) {}

void Scorer::score(std::span<const TokenId> window, int first_scored) {
  const int inputs = static_cast<int>(window.size()) - 1;  // The last token predicts none.
  for (int position = 0; position < inputs; position += subject_.step_rows()) {
    const int rows = std::min(subject_.step_rows(), inputs - position);
    const int first_kept = std::clamp(first_scored - 1 - position, 0, rows);
    subject_.advance(window.subspan(position, rows), position, first_kept);
    if (reference_) reference_->advance(window.subspan(position, rows), position, first_kept);
    for (int row = first_kept; row < rows; row += kLogitSliceRows) {
      score_slice(row - first_kept,
                  window.subspan(position + row + 1, std::min(kLogitSliceRows, rows - row)));
    }
  }
}

void Scorer::score_slice(int first_row, std::span<const TokenId> targets) {
  const int rows = static_cast<int>(targets.size());
  const std::span<const float> logits = finite_logits(subject_, first_row, rows);
  std::span<const float> expected;
  if (reference_) expected = finite_logits(*reference_, first_row, rows);

  scores_.resize(scores_.size() + rows);
  const std::span<TokenScore> scores = std::span(scores_).last(rows);
  pool_.parallel_for(rows, [&](int row, int thread) {
    const auto row_of = [&](std::span<const float> slice) {
      const size_t width = slice.size() / rows;
      return slice.subspan(row * width, width);
    };
    scores[row] = score_token(targets[row], row_of(logits), row_of(expected), weights_[thread]);
  });
}

}  // namespace tokenmill::eval
