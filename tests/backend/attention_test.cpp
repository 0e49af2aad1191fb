#include "backend/backend_rig.h"
#include "base/rounding.h"

namespace tokenmill {
namespace {

constexpr std::array kFormats = {KvFormat::f32, KvFormat::f16, KvFormat::bf16, KvFormat::mxint8};
constexpr int kMaxRows = 600;
constexpr int kVocabulary = 97;
// This token's value is not finite.
constexpr TokenId kBrokenToken = kVocabulary;

struct Piece {
  std::vector<TokenId> tokens;
  int first_position;
  std::vector<PageId> pages;
};

// One attention layer, whose queries, keys and values come from an embedding table.
class Layer {
 public:
  Layer(const std::string& name, const CacheSpec& spec, int threads = 2)
      : rig_(name, threads), backend_(*rig_.backend), shape_(spec.shape) {
    const int width = (shape_.query_heads + 2 * shape_.kv_heads) * shape_.head_width;
    Values table = random_values((kVocabulary + 1) * width, 1);
    table.back() = INFINITY;
    table_ = backend_.load_matrix({.parts = {matrix_of(table, width)}});
    frequencies_ = backend_.load_vector(random_values(shape_.head_width / 2, 2, 0.2));
    if (shape_.query_heads % 2 == 0) gains_ = backend_.load_vector(random_values(head_width(), 3));
    qkv_ = backend_.make_activations(kMaxRows, width);
    angles_ = backend_.make_activations(kMaxRows, head_width());
    out_ = backend_.make_activations(kMaxRows, out_width());
    cache_ = backend_.make_cache(spec, 200, {kMaxRows, 1024});
  }

  int head_width() const { return shape_.head_width; }
  int out_width() const { return shape_.query_heads * head_width(); }

  Values step(const std::vector<Piece>& pieces) {
    StepPlan plan;
    for (const Piece& piece : pieces) {
      plan.sequences.push_back({.first_row = static_cast<int>(plan.tokens.size()),
                                .row_count = static_cast<int>(piece.tokens.size()),
                                .first_position = piece.first_position,
                                .table_offset = static_cast<int>(plan.page_tables.size())});
      plan.tokens.insert(plan.tokens.end(), piece.tokens.begin(), piece.tokens.end());
      plan.page_tables.insert(plan.page_tables.end(), piece.pages.begin(), piece.pages.end());
    }
    backend_.begin_step(plan, *cache_);
    backend_.embed(*table_, *qkv_);
    backend_.rotary_angles(*frequencies_, 1.1F, *angles_);
    const Norm norm{gains_.get(), 1e-6F};
    backend_.attend(*qkv_, *angles_, {1, 1 / std::sqrt(1.0F * head_width()), norm, norm}, *out_);
    return rig_.read(*out_);
  }

 private:
  BackendRig rig_;
  Backend& backend_;
  CacheShape shape_;
  std::unique_ptr<Matrix> table_;
  std::unique_ptr<Vector> frequencies_, gains_;
  std::unique_ptr<Activations> qkv_, angles_, out_;
  std::unique_ptr<KvCache> cache_;
};

Piece random_sequence(int length, int seed) {
  std::mt19937 random(seed);
  Piece piece{std::vector<TokenId>(length), 0, std::vector<PageId>(divide_up(length, 16))};
  for (TokenId& token : piece.tokens) token = random() % kVocabulary;
  std::iota(piece.pages.begin(), piece.pages.end(), 0);
  std::ranges::shuffle(piece.pages, random);
  return piece;
}

Piece slice(const Piece& whole, int first, int end) {
  return {{whole.tokens.begin() + first, whole.tokens.begin() + end}, first, whole.pages};
}

using Attention = EveryIsa;

// The reference rounds keys and values too, but not queries or probabilities, and it rounds
// mxint8 keys without spreading them first.
TEST_P(Attention, MatchesTheReference) {
  const std::vector<std::pair<CacheShape, int>> cases = {{{2, 3, 1, 32}, 270},
                                                         {{2, 4, 2, 64}, 70},
                                                         {{2, 2, 2, 24}, 40},
                                                         {{2, 7, 1, 80, {1}}, 20},
                                                         {{2, 1, 1, 256}, 20}};
  constexpr std::array kTolerances = {1e-5, 5e-4, 0.02, 0.08};
  for (const KvFormat format : kFormats) {
    for (const auto& [shape, length] : cases) {
      const Piece sequence = random_sequence(length, 1);
      Layer layer(GetParam(), {shape, format});
      EXPECT_LT(
          worst_row_error(layer.step({sequence}),
                          Layer(kReference, {shape, format}).step({sequence}), layer.out_width()),
          kTolerances[static_cast<int>(format)])
          << name_of(format) << ", width " << shape.head_width;
    }
  }
}

TEST_P(Attention, ChunksPagesAndThreadsChangeNoBit) {
  const CacheShape shape{2, 2, 1, 32};
  const Piece sequence = random_sequence(560, 2);
  std::mt19937 random(3);
  for (const KvFormat format : kFormats) {
    const Values wanted = Layer(GetParam(), {shape, format}, 1).step({sequence});
    Layer layer(GetParam(), {shape, format, 48}, 3);
    for (int first = 0, end = 0; first < 560; first = end) {
      end = std::min<int>(560, first + 1 + random() % (random() % 2 == 0 ? 3 : 50));
      const int width = layer.out_width();
      ASSERT_TRUE(same_bits(layer.step({slice(sequence, first, end)}),
                            std::span(wanted).subspan(first * width, (end - first) * width)))
          << name_of(format) << ", positions " << first << " to " << end;
    }
  }
}

TEST_P(Attention, SharedPagesChangeNoBit) {
  const CacheShape shape{2, 1, 1, 32};
  const Piece trunk = random_sequence(530, 4);
  // Branches leave the trunk after no, one or two whole segments, and go on in pages of their own.
  std::vector<Piece> branches;
  for (const int fork : {512, 256, 528, 48, 272, 512}) {
    const int index = std::ssize(branches);
    Piece branch = random_sequence(1 + index * 3, index);
    branch.first_position = fork;
    branch.pages.assign(trunk.pages.begin(), trunk.pages.begin() + fork / 16);
    branch.pages.push_back(100 + index);
    branches.push_back(branch);
  }
  for (const KvFormat format : {KvFormat::bf16, KvFormat::mxint8}) {
    Layer alone(GetParam(), {shape, format}, 1);
    alone.step({trunk});
    Values wanted;
    for (const Piece& branch : branches) {
      std::ranges::copy(alone.step({branch}), std::back_inserter(wanted));
    }
    EXPECT_TRUE(same_bits(alone.step(branches), wanted));

    // Here the end of the trunk is written in the same step that reads it.
    Layer together(GetParam(), {shape, format}, 3);
    together.step({slice(trunk, 0, 500)});
    std::vector<Piece> pieces = branches;
    pieces.push_back(slice(trunk, 500, 530));
    EXPECT_TRUE(
        same_bits(std::span<const float>(together.step(pieces)).first(wanted.size()), wanted));
  }
}

TEST_P(Attention, ABrokenTokenSpoilsOnlyThoseWhoSeeIt) {
  for (const KvFormat format : kFormats) {
    Layer layer(GetParam(), {{2, 1, 1, 32}, format});
    Piece sequence = random_sequence(24, 5);
    const Values clean = layer.step({sequence});
    sequence.tokens[21] = kBrokenToken;
    const Values spoiled = layer.step({sequence});
    EXPECT_TRUE(same_bits(std::span(spoiled).first(21 * 32), std::span(clean).first(21 * 32)));
    for (int row = 21; row < 24; ++row)
      EXPECT_TRUE(std::isnan(spoiled[row * 32])) << name_of(format);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Attention, testing::ValuesIn(supported_isas()), isa_name);

}  // namespace
}  // namespace tokenmill
