// The tokenmill side of quality.py. Runs the token ids on standard input as one sequence per WINDOW
// of them, and writes the float32 logits that predict the second half of each to standard output.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/resources.h"
#include "base/rounding.h"
#include "models/registry.h"

namespace tokenmill {
namespace {

constexpr int kChunkRows = 512;

// Empty for "auto".
template <class Format>
std::optional<Format> format_named(std::string_view name, std::initializer_list<Format> choices) {
  for (const Format format : choices) {
    if (name_of(format) == name) return format;
  }
  if (name != "auto") throw Error("unknown format {}", name);
  return std::nullopt;
}

void write_kept_logits(Model& model, int rows) {
  for (int first = 0; first < rows; first += kLogitSliceRows) {
    const std::span<float> logits = model.logits(first, std::min(kLogitSliceRows, rows - first));
    if (std::fwrite(logits.data(), sizeof(float), logits.size(), stdout) != logits.size()) {
      throw Error("cannot write the logits: {}", errno_message());
    }
  }
}

void run_window(Model& model, KvCache& cache, std::span<const TokenId> tokens, StepPlan& plan) {
  const int window = static_cast<int>(tokens.size());
  // The last token predicts nothing within the window.
  for (int first = 0; first < window - 1; first += kChunkRows) {
    const int rows = std::min(kChunkRows, window - 1 - first);
    plan.tokens.assign(tokens.begin() + first, tokens.begin() + first + rows);
    plan.sequences = {{.row_count = rows, .first_position = first}};
    plan.logit_rows.clear();
    for (int row = std::max(0, window / 2 - first); row < rows; ++row)
      plan.logit_rows.push_back(row);
    model.forward(plan, cache);
    write_kept_logits(model, static_cast<int>(plan.logit_rows.size()));
  }
}

void write_logits(const char* folder, int window, const char* weights, const char* kv) {
  const ModelConfig config = read_model_config(folder);
  if (window < 3) throw Error("a window needs at least 3 tokens");
  const StepLimits limits{kChunkRows, choose_max_length(config, window, /*allow_untrained=*/true)};
  const std::vector<TokenId> tokens(std::istream_iterator<TokenId>(std::cin), {});
  for (const TokenId token : tokens) {
    if (token < 0 || token >= config.vocab_size) throw Error("{} is not a token id", token);
  }

  ThreadPool pool(read_cpu_limits().usable());
  const char* isa = std::getenv("TOKENMILL_ISA");
  const std::unique_ptr<Backend> backend = make_cpu_backend(pool, {.isa = isa ? isa : ""});
  const auto quantization = format_named(weights, {WeightFormat::int8, WeightFormat::mxfp6});
  const LoadedModel loaded =
      load_model(config, *backend, {.quantization = quantization, .limits = limits});
  const auto kv_format =
      format_named(kv, {KvFormat::f32, KvFormat::f16, KvFormat::bf16, KvFormat::mxint8});
  const CacheSpec spec{loaded.model->cache_shape(),
                       kv_format.value_or(backend->native_kv_format())};
  fmt::print(stderr, "{}; {} weights, {} cache\n", backend->description(),
             name_of(loaded.weight_format), name_of(spec.format));

  const int pages = divide_up(window, spec.page_tokens);
  const std::unique_ptr<KvCache> cache = backend->make_cache(spec, pages, limits);
  StepPlan plan{.page_tables = std::vector<PageId>(pages)};
  std::iota(plan.page_tables.begin(), plan.page_tables.end(), 0);
  for (size_t start = 0; start + window <= tokens.size(); start += window) {
    run_window(*loaded.model, *cache, std::span(tokens).subspan(start, window), plan);
  }
}

}  // namespace
}  // namespace tokenmill

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: write_logits MODEL_FOLDER WINDOW WEIGHT_FORMAT KV_FORMAT < IDS\n", stderr);
    return 2;
  }
  try {
    tokenmill::write_logits(argv[1], std::stoi(argv[2]), argv[3], argv[4]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "write_logits: %s\n", error.what());
    return 1;
  }
}
