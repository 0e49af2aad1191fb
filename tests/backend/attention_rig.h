#pragma once

#include "backend/backend_rig.h"
#include "base/rounding.h"
#include "plan/cache_groups.h"

namespace tokenmill {

inline constexpr int kVocabulary = 97;
// This token's value is not finite.
inline constexpr TokenId kBrokenToken = kVocabulary;

struct Piece {
  std::vector<TokenId> tokens;
  int first_position;
  std::vector<PageId> pages;
};

inline Piece random_sequence(int length, int seed) {
  std::mt19937 random(seed);
  Piece piece{std::vector<TokenId>(length), 0, std::vector<PageId>(divide_up(length, 16))};
  for (TokenId& token : piece.tokens) token = random() % kVocabulary;
  std::iota(piece.pages.begin(), piece.pages.end(), 0);
  std::ranges::shuffle(piece.pages, random);
  return piece;
}

inline Piece slice(const Piece& whole, int first, int end) {
  return {{whole.tokens.begin() + first, whole.tokens.begin() + end}, first, whole.pages};
}

struct LayerStyle {
  std::optional<int> rotated_width;  // By default, all that can be.
  RotaryPairs pairs = RotaryPairs::halves;
  float soft_cap = 0;
};

// A model's last attention layer, whose queries, keys and values come from embedding tables.
// Pages behind its window are taken out of the page tables.
class AttentionRig {
 public:
  AttentionRig(const std::string& name, const CacheSpec& spec, int threads = 2,
               const LayerStyle& style = {})
      : rig_(name, threads), backend_(*rig_.backend), spec_(spec), style_(style) {
    const CacheShape& shape = spec.shape;
    const int rotary = shape.head_width - shape.latent_width;
    if (shape.latent_width > 0) {
      add_input(shape.query_heads * shape.latent_width, {});
      add_input(shape.query_heads * rotary, {});
      add_input(shape.head_width, 0);
    } else {
      const int width = (shape.query_heads + 2 * shape.kv_heads) * shape.head_width;
      add_input(width, width - 1);
    }
    if (const int width = style.rotated_width.value_or(rotary); width > 0) {
      frequencies_ = backend_.load_vector(random_values(width / 2, 2, 0.2));
      angles_ = backend_.make_activations(kMaxRows, width);
    }
    if (shape.query_heads % 2 == 0) {
      gains_ = backend_.load_vector(random_values(shape.value_width(), 3));
    }
    out_ = backend_.make_activations(kMaxRows, out_width());
    cache_ = backend_.make_cache(spec, kGroupPages * cache_groups(shape).size(), {kMaxRows, 1024});
  }

  int out_width() const { return spec_.shape.query_heads * spec_.shape.value_width(); }

  Values step(const std::vector<Piece>& pieces, const std::vector<PageCopy>& copies = {}) {
    StepPlan plan{.page_copies = copies};
    for (const Piece& piece : pieces) add_piece(piece, plan);
    backend_.begin_step(plan, *cache_);
    for (const Input& input : inputs_) {
      backend_.look_up(*input.table, plan.tokens, Write::replace, *input.rows);
    }
    AttentionOps& ops = backend_.attention();
    if (angles_) ops.rotary_angles({frequencies_.get(), 1.1F}, *angles_);
    const Norm norm{gains_.get(), 1e-6F};
    const AttentionSpec spec{.layer = spec_.shape.layers - 1,
                             .scale = 1 / std::sqrt(1.0F * spec_.shape.head_width),
                             .query_norm = norm,
                             .key_norm = norm,
                             .angles = angles_.get(),
                             .pairs = style_.pairs,
                             .soft_cap = style_.soft_cap};
    if (spec_.shape.latent_width > 0) {
      ops.attend_latent({*inputs_[0].rows, *inputs_[1].rows, *inputs_[2].rows}, spec, *out_);
    } else {
      ops.attend(*inputs_[0].rows, spec, *out_);
    }
    return rig_.read(*out_);
  }

 private:
  static constexpr int kMaxRows = 600;
  static constexpr int kGroupPages = 120;

  struct Input {
    std::unique_ptr<Matrix> table;
    std::unique_ptr<Activations> rows;
  };

  void add_input(int width, std::optional<int> broken_channel) {
    Values table = random_values((kVocabulary + 1) * width, 1 + 10 * inputs_.size());
    if (broken_channel) table[kBrokenToken * width + *broken_channel] = INFINITY;
    inputs_.push_back({backend_.load_matrix({.parts = {matrix_of(table, width)}}),
                       backend_.make_activations(kMaxRows, width)});
  }

  void add_piece(const Piece& piece, StepPlan& plan) const {
    plan.sequences.push_back({.first_row = static_cast<int>(plan.tokens.size()),
                              .row_count = static_cast<int>(piece.tokens.size()),
                              .first_position = piece.first_position,
                              .table_offset = static_cast<int>(plan.page_tables.size()),
                              .table_length = static_cast<int>(piece.pages.size())});
    plan.tokens.insert(plan.tokens.end(), piece.tokens.begin(), piece.tokens.end());
    if (spec_.bidirectional) return;
    int first_page = 0;
    for (const CacheGroup& group : cache_groups(spec_.shape)) {
      const int freed = first_visible(piece.first_position, group.window) / spec_.page_tokens;
      for (int i = 0; i < std::ssize(piece.pages); ++i) {
        plan.page_tables.push_back(i < freed ? kNoPage : first_page + piece.pages[i]);
      }
      first_page += kGroupPages;
    }
  }

  BackendRig rig_;
  Backend& backend_;
  CacheSpec spec_;
  LayerStyle style_;
  std::vector<Input> inputs_;
  std::unique_ptr<Vector> frequencies_, gains_;
  std::unique_ptr<Activations> angles_, out_;
  std::unique_ptr<KvCache> cache_;
};

}  // namespace tokenmill
