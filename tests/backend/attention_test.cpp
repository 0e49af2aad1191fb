#include <gmock/gmock.h>

#include <map>

#include "backend/attention_rig.h"

namespace tokenmill {
namespace {

constexpr std::array kFormats = {KvFormat::f32, KvFormat::f16, KvFormat::bf16, KvFormat::mxint8};

CacheShape with_window(CacheShape shape, int window) {
  shape.windows.assign(shape.layers, 0);
  shape.windows.back() = window;
  return shape;
}

CacheShape latent(int heads, int latent_width, int rotary_width) {
  return {.layers = 2,
          .query_heads = heads,
          .kv_heads = 1,
          .head_width = latent_width + rotary_width,
          .latent_width = latent_width};
}

struct Case {
  std::string name;
  CacheShape shape;
  int length;
  LayerStyle style;
  bool bidirectional = false;

  Values run(const std::string& backend, KvFormat format) const {
    return AttentionRig(backend, {shape, format, 16, bidirectional}, 2, style)
        .step({random_sequence(length, 1)});
  }
};

const std::vector<Case> kCases = {
    {"two segments", {2, 3, 1, 32}, 270},
    {"head norms", {2, 4, 2, 64}, 70},
    {"narrow", {2, 2, 2, 24}, 40},
    {"key outliers", {2, 7, 1, 80, {1}}, 20},
    {"wide", {2, 1, 1, 256}, 20},
    {"window", with_window({2, 1, 1, 32}, 21), 290},
    {"soft cap", {2, 2, 1, 32}, 30, {.soft_cap = 1.5}},
    {"partial rotary", {2, 2, 1, 96}, 20, {72}},
    {"neighbours", {2, 1, 1, 72}, 20, {36, RotaryPairs::neighbours}},
    {"no rotary", {2, 1, 1, 33}, 20, {0}},
    {"bidirectional", {1, 1, 1, 32}, 260, {}, true},
    {"latent", latent(2, 512, 64), 20, {.pairs = RotaryPairs::neighbours}},
    {"narrow latent, two teams", latent(50, 24, 8), 20},
};

// The slow part of the test, so that every instruction set shares it.
const Values& reference_of(const Case& test, KvFormat format) {
  static std::map<std::pair<std::string, KvFormat>, Values> known;
  Values& values = known[{test.name, format}];
  if (values.empty()) values = test.run(kReference, format);
  return values;
}

using Attention = EveryIsa;

// The reference rounds keys and values too, but not queries or probabilities, and it rounds
// mxint8 keys without spreading them first.
TEST_P(Attention, MatchesTheReference) {
  constexpr std::array kTolerances = {1e-5, 5e-4, 0.02, 0.08};
  for (const KvFormat format : kFormats) {
    for (const Case& test : kCases) {
      EXPECT_LT(worst_row_error(test.run(GetParam(), format), reference_of(test, format),
                                test.shape.query_heads * test.shape.value_width()),
                kTolerances[static_cast<int>(format)])
          << test.name << " in " << name_of(format);
    }
  }
}

TEST_P(Attention, ChunksPagesAndThreadsChangeNoBit) {
  const Piece sequence = random_sequence(560, 2);
  std::mt19937 random(3);
  for (const CacheShape& shape : {CacheShape{2, 2, 1, 32}, with_window({2, 1, 1, 32}, 5),
                                  with_window({2, 1, 1, 32}, 270), latent(1, 32, 8)}) {
    for (const KvFormat format : kFormats) {
      const Values wanted = AttentionRig(GetParam(), {shape, format}, 1).step({sequence});
      AttentionRig layer(GetParam(), {shape, format, 48}, 3);
      for (int first = 0, end = 0; first < 560; first = end) {
        end = std::min<int>(560, first + 1 + random() % (random() % 2 == 0 ? 3 : 70));
        const int width = layer.out_width();
        ASSERT_TRUE(same_bits(layer.step({slice(sequence, first, end)}),
                              std::span(wanted).subspan(first * width, (end - first) * width)))
            << name_of(format) << ", window " << shape.window(1) << ", positions " << first
            << " to " << end;
      }
    }
  }
}

void expect_sharing_changes_no_bit(const std::string& isa, const CacheSpec& spec) {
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
  AttentionRig alone(isa, spec, 1);
  alone.step({trunk});
  Values wanted;
  for (const Piece& branch : branches) {
    std::ranges::copy(alone.step({branch}), std::back_inserter(wanted));
  }
  EXPECT_TRUE(same_bits(alone.step(branches), wanted));

  // Here the end of the trunk is written in the same step that reads it.
  AttentionRig together(isa, spec, 3);
  together.step({slice(trunk, 0, 500)});
  branches.push_back(slice(trunk, 500, 530));
  EXPECT_TRUE(
      same_bits(std::span<const float>(together.step(branches)).first(wanted.size()), wanted));
}

TEST_P(Attention, SharedPagesChangeNoBit) {
  const CacheShape shape{2, 1, 1, 32};
  expect_sharing_changes_no_bit(GetParam(), {shape, KvFormat::bf16});
  expect_sharing_changes_no_bit(GetParam(), {shape, KvFormat::mxint8});
  expect_sharing_changes_no_bit(GetParam(), {with_window(shape, 100), KvFormat::mxint8});
}

TEST_P(Attention, AnEncodersSpansDoNotSeeEachOther) {
  std::vector<Piece> spans;
  for (const int length : {1, 17, 1, 15, 260, 16, 3}) {
    spans.push_back(random_sequence(length, spans.size()));
  }
  const CacheSpec spec{{1, 2, 2, 32}, KvFormat::f16, 16, true};
  AttentionRig alone(GetParam(), spec, 1);
  Values wanted;
  for (const Piece& span : spans) std::ranges::copy(alone.step({span}), std::back_inserter(wanted));
  EXPECT_TRUE(same_bits(AttentionRig(GetParam(), spec, 3).step(spans), wanted));
}

void expect_a_copy_goes_its_own_way(const std::string& backend) {
  const CacheSpec spec{{2, 2, 1, 32}, KvFormat::mxint8};
  const Piece first = random_sequence(30, 6);
  Piece second = first;
  second.tokens[25] = (first.tokens[25] + 1) % kVocabulary;
  second.pages[1] = 50;
  AttentionRig alone(backend, spec);
  Values wanted;
  for (const Piece& whole : {first, second}) {
    const Values rows = alone.step({whole});
    wanted.insert(wanted.end(), rows.end() - 5 * alone.out_width(), rows.end());
  }
  AttentionRig layer(backend, spec);
  layer.step({slice(first, 0, 25)});
  const PageCopy copy{first.pages[1], second.pages[1]};
  EXPECT_TRUE(same_bits(layer.step({slice(first, 25, 30), slice(second, 25, 30)}, {copy}), wanted));
}

TEST_P(Attention, ACopiedPageGoesItsOwnWay) { expect_a_copy_goes_its_own_way(GetParam()); }
TEST(ReferenceAttention, ACopiedPageGoesItsOwnWay) { expect_a_copy_goes_its_own_way(kReference); }

TEST_P(Attention, ABrokenTokenSpoilsOnlyThoseWhoSeeIt) {
  for (const CacheShape& shape : {CacheShape{2, 1, 1, 32}, latent(1, 32, 8)}) {
    for (const KvFormat format : kFormats) {
      AttentionRig layer(GetParam(), {with_window(shape, 4), format}, 2, {.soft_cap = 30});
      Piece sequence = random_sequence(28, 5);
      const Values clean = layer.step({sequence});
      sequence.tokens[21] = kBrokenToken;
      const Values spoiled = layer.step({sequence});
      for (int row = 0; row < 28; ++row) {
        const std::span<const float> got = std::span(spoiled).subspan(row * 32, 32);
        const bool sees_it = row >= 21 && row < 25;
        EXPECT_TRUE(sees_it ? std::isnan(got[0])
                            : same_bits(got, std::span(clean).subspan(row * 32, 32)))
            << name_of(format) << ", row " << row;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Attention, testing::ValuesIn(supported_isas()), isa_name);

// Each group's window and size, for a model with a full layer in every `period`.
std::vector<std::pair<int, int>> groups_of(int layers, int period) {
  CacheShape shape{.layers = layers};
  for (int i = 1; i <= layers; ++i) shape.windows.push_back(i % period == 0 ? 0 : 512);
  std::vector<std::pair<int, int>> groups;
  for (const CacheGroup& group : cache_groups(shape)) {
    for (const int layer : group.layers) EXPECT_EQ(shape.window(layer), group.window);
    groups.emplace_back(group.window, group.layers.size());
  }
  return groups;
}

TEST(CacheGroups, AreFewAndWasteLittle) {
  using testing::ElementsAre;
  using testing::Pair;
  EXPECT_THAT(groups_of(30, 1), ElementsAre(Pair(0, 30)));
  EXPECT_THAT(groups_of(32, 100), ElementsAre(Pair(512, 32)));
  EXPECT_THAT(groups_of(25, 2), ElementsAre(Pair(0, 12), Pair(512, 13)));
  EXPECT_THAT(groups_of(34, 6), ElementsAre(Pair(0, 5), Pair(512, 5), Pair(512, 5), Pair(512, 5),
                                            Pair(512, 5), Pair(512, 5), Pair(512, 4)));
}

}  // namespace
}  // namespace tokenmill
