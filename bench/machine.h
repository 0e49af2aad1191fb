#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <map>
#include <numeric>
#include <thread>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/rounding.h"

// What the benchmarks of the back end share.
namespace tokenmill::bench {

struct MachineOptions {
  explicit MachineOptions(CLI::App& app) {
    app.add_option("--isa", isa)->check(CLI::IsMember(supported_isas()));
    app.add_option("--threads", threads)->check(CLI::PositiveNumber);
  }

  std::string isa = supported_isas().front();
  int threads = static_cast<int>(std::thread::hardware_concurrency());
};

// For CLI::CheckedTransformer.
template <class Format>
std::map<std::string, Format> by_name(const std::vector<Format>& formats) {
  std::map<std::string, Format> names;
  for (const Format format : formats) names.emplace(name_of(format), format);
  return names;
}

inline const std::vector kWeightFormats = {WeightFormat::f32,   WeightFormat::f16,
                                           WeightFormat::bf16,  WeightFormat::int8,
                                           WeightFormat::mxfp6, WeightFormat::int4};
inline const std::vector kKvFormats = {KvFormat::f32, KvFormat::f16, KvFormat::bf16,
                                       KvFormat::mxint8};

// Appends a sequence's rows, with tokens below 256. Its pages count up from `first_page`, except
// that the first `shared_pages` count up from zero.
inline void add_sequence(StepPlan& plan, int first_position, int rows, PageId first_page = 0,
                         int shared_pages = 0) {
  plan.sequences.push_back({.first_row = static_cast<int>(plan.tokens.size()),
                            .row_count = rows,
                            .first_position = first_position,
                            .table_offset = static_cast<int>(plan.page_tables.size())});
  for (int row = 0; row < rows; ++row) plan.tokens.push_back((first_position + row) * 37 % 256);
  for (int page = 0; page < divide_up(first_position + rows, kPageTokenMultiple); ++page) {
    plan.page_tables.push_back(page < shared_pages ? page : first_page + page);
  }
}

}  // namespace tokenmill::bench
