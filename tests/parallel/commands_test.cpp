#include "parallel/commands.h"

#include <gtest/gtest.h>

#include <functional>

#include "base/error.h"

namespace tokenmill::parallel {
namespace {

StepPlan full_plan() {
  static const ImageInput image;
  return {.tokens = {5, 6, 7},
          .sequences = {{0, 2, 30, 0, 2, 4}, {2, 1, 0, 2, 1}},
          .page_tables = {kNoPage, 8, 9},
          .logit_rows = {1, 2},
          .page_copies = {{3, 8}},
          .images = {{0, 2, 11, &image}},
          .rotary_positions = {{1, 2, 3}, {4, 5, 6}, {0, 0, 0}},
          .token_types = {0, 1, 0}};
}

std::vector<int32_t> words_of(const Command& command) {
  std::vector<int32_t> words;
  encode(command, words);
  return words;
}

TEST(Commands, APlanArrivesWholeButForItsImages) {
  std::vector<int32_t> words;
  encode(full_plan(), words);
  const StepPlan plan = std::get<RunStep>(decode(words)).plan;
  EXPECT_EQ(plan.tokens, full_plan().tokens);
  EXPECT_EQ(plan.page_tables, full_plan().page_tables);
  EXPECT_EQ(plan.logit_rows, full_plan().logit_rows);
  EXPECT_EQ(plan.rotary_positions, full_plan().rotary_positions);
  EXPECT_EQ(plan.token_types, full_plan().token_types);
  EXPECT_EQ(plan.sequences.at(0).first_position, 30);
  EXPECT_EQ(plan.sequences.at(0).adapter, 4);
  EXPECT_EQ(plan.sequences.at(1).table_offset, 2);
  EXPECT_EQ(plan.page_copies.at(0).to, 8);
  EXPECT_EQ(plan.images.at(0).first_token, 11);
  EXPECT_EQ(plan.images.at(0).image, nullptr);
}

TEST(Commands, AFolderOfAnyLengthArrivesWhole) {
  for (std::string folder; folder.size() < 9; folder += 'x') {
    EXPECT_EQ(std::get<LoadAdapter>(decode(words_of(LoadAdapter{1, 2, folder}))).folder, folder);
  }
}

TEST(Commands, EveryCutOrLengthenedOneIsRefused) {
  for (const Command& command :
       std::vector<Command>{RunStep{full_plan()}, CollectStep{}, ReleasePages{{1, 2}},
                            LoadAdapter{1, 2, "/a/b"}, UnloadAdapter{3}}) {
    std::vector<int32_t> words = words_of(command);
    EXPECT_EQ(words_of(decode(words)), words);
    for (size_t size = 0; size < words.size(); ++size) {
      EXPECT_THROW(decode(std::span(words).first(size)), Error);
    }
    words.push_back(0);
    EXPECT_THROW(decode(words), Error);
  }
  EXPECT_THROW(decode(std::vector{-1}), Error);
  EXPECT_THROW(decode(std::vector{0, -1}), Error);
}

TEST(Commands, APlanWhosePartsDoNotFitIsRefused) {
  const std::vector<std::function<void(StepPlan&)>> faults = {
      [](StepPlan& plan) { plan.tokens.push_back(1); },
      [](StepPlan& plan) { plan.sequences[1].first_row = 1; },
      [](StepPlan& plan) { plan.sequences[0].first_position = INT32_MAX; },
      [](StepPlan& plan) { plan.sequences[1].table_length = 2; },
      [](StepPlan& plan) { plan.logit_rows = {2, 1}; },
      [](StepPlan& plan) { plan.logit_rows = {3}; },
      [](StepPlan& plan) { plan.rotary_positions.pop_back(); }};
  for (const auto& spoil : faults) {
    StepPlan plan = full_plan();
    spoil(plan);
    EXPECT_THROW(decode(words_of(RunStep{plan})), Error);
  }
}

}  // namespace
}  // namespace tokenmill::parallel
