#include <numeric>
#include <random>

#include "parallel/thread_ranks.h"

namespace tokenmill::parallel {
namespace {

constexpr float kUnset = -1;

// Each value is its own index, where it is known.
struct Table {
  Table(int rows, int width)
      : values(static_cast<size_t>(rows) * width, kUnset),
        all{values.data(), rows, width, static_cast<size_t>(width)} {}

  void know(Range rows, Range columns) {
    for (int row = rows.first; row < rows.end(); ++row) {
      const auto first = values.begin() + row * all.width + columns.first;
      std::iota(first, first + columns.count, static_cast<float>(row * all.width + columns.first));
    }
  }

  std::vector<float> values;
  Block all;
};

TEST(Mesh, MovesExactlyTheRightValuesWithinAndBetweenHostsAtAnySize) {
  for (const std::vector<int>& hosts : std::vector<std::vector<int>>{{3}, {2, 1}, {1, 1, 1}}) {
    ThreadRanks ranks({.tensor_size = 3, .ranks_per_host = hosts}, 0);
    ranks.on_each([&](int rank) {
      std::mt19937 random(1);
      for (int round = 0; round < 25; ++round) {
        // The first rounds have pieces of several chunks, and the others some that are empty.
        const int rows = round < 5 ? 61 : 1 + static_cast<int>(random() % 4);
        const int width = round < 5 ? 10'007 : 1 + static_cast<int>(random() % 9);
        const std::vector<Range> by_row = deal(rows, 3);
        const std::vector<Range> by_column = deal(width, 3);
        const Range all_rows{0, rows};
        const Range all_columns{0, width};
        Table table(rows, width);
        Table expected(rows, width);
        Mesh& mesh = ranks.mesh(rank);
        if (round % 5 < 2) {
          const bool is_for_all = round % 5 == 0;
          table.know(all_rows, by_column[rank]);
          is_for_all ? mesh.share_columns(table.all, by_column)
                     : mesh.collect_columns(table.all, by_column);
          expected.know(all_rows, is_for_all || rank == 0 ? all_columns : by_column[rank]);
        } else if (round % 5 < 4) {
          const bool is_whole = round % 5 == 2;
          table.know(by_row[rank], all_columns);
          is_whole ? mesh.share_rows(table.all, by_row)
                   : mesh.rows_to_columns(table.all, by_row, by_column);
          expected.know(by_row[rank], all_columns);
          expected.know(all_rows, is_whole ? all_columns : by_column[rank]);
        } else {
          if (rank == 0) table.know(all_rows, all_columns);
          mesh.copy_from_first(table.all);
          expected.know(all_rows, all_columns);
        }
        EXPECT_TRUE(table.values == expected.values) << "rank " << rank << ", round " << round;
      }
    });
  }
}

TEST(Mesh, HoldsALargestStepForEveryStageWhileRankZeroTakesNoneBack) {
  constexpr int kStages = 3;
  constexpr int kRows = 300;
  constexpr int kWidth = 1000;
  for (const std::vector<int>& hosts : std::vector<std::vector<int>>{{3}, {1, 1, 1}}) {
    ThreadRanks ranks({.stages = kStages, .ranks_per_host = hosts}, sizeof(float) * kRows * kWidth);
    ranks.on_each([&](int rank) {
      Table table(kRows, kWidth);
      for (int step = 0; step < kStages; ++step) {
        if (rank > 0) ranks.mesh(rank).take_over(table.all);
        table.values.back() = rank == 0 ? static_cast<float>(step) : 10 * table.values.back();
        ranks.mesh(rank).pass_on(table.all);
      }
    });
    Table table(kRows, kWidth);
    for (int step = 0; step < kStages; ++step) {
      ranks.mesh(0).take_over(table.all);
      EXPECT_EQ(table.values.back(), 100 * step);
    }
  }
}

TEST(Mesh, CarriesCommandsOfAnyLengthAndAnInterruptEndsTheWaitForOne) {
  for (const std::vector<int>& hosts : std::vector<std::vector<int>>{{2}, {1, 1}}) {
    ThreadRanks ranks({.tensor_size = 2, .ranks_per_host = hosts}, 0);
    ranks.on_each([&](int rank) {
      std::vector<int32_t> received;
      for (const int length : {1, 300'000, 7}) {
        std::vector<int32_t> words(length);
        std::iota(words.begin(), words.end(), length);
        rank == 0 ? ranks.mesh(0).send_command(1, words) : ranks.mesh(1).receive_command(received);
        EXPECT_TRUE(rank == 0 || received == words);
      }
    });
    ranks.on_each([&](int rank) {
      if (rank == 0) return ranks.mesh(1).interrupt();
      std::vector<int32_t> words;
      EXPECT_THROW(ranks.mesh(1).receive_command(words), Error);
    });
  }
}

}  // namespace
}  // namespace tokenmill::parallel
