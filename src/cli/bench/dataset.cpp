#include "cli/bench/dataset.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "cli/bench/random_prompts.h"
#include "cli/bench/sharegpt.h"
#include "engine/options/field.h"
#include "engine/options/rows.h"

namespace tokenmill::bench {
namespace {

using Name = DatasetOptions::Name;

constexpr int kMostTokens = 1 << 24;

std::vector<Sample> draw_random(const DatasetOptions& dataset, const Tokenizer& tokenizer,
                                std::mt19937_64& random) {
  const auto around = [&, ratio = dataset.random_range_ratio](int tokens) {
    const auto least = std::max(1, static_cast<int>(tokens * (1 - ratio)));
    const auto most = static_cast<int>(std::ceil(tokens * (1 + ratio)));
    return std::uniform_int_distribution(least, most)(random);
  };
  RandomPrompts prompts(tokenizer, random());
  const auto prefix = prompts.prefix(dataset.random_prefix_tokens);
  std::vector<Sample> samples(dataset.prompts);
  for (Sample& sample : samples) {
    const int tokens = dataset.random_prefix_tokens + around(dataset.random_input_tokens);
    sample = prompts.extend(prefix, tokens);
    sample.output_tokens = around(dataset.output_tokens.value_or(dataset.random_output_tokens));
  }
  return samples;
}

std::vector<Sample> draw_repetitions(const DatasetOptions& dataset, const Tokenizer& tokenizer,
                                     std::mt19937_64& random) {
  RandomPrompts prompts(tokenizer, random());
  std::vector<std::vector<TokenId>> prefixes(
      std::min(dataset.repetition_prefixes, dataset.prompts));
  for (auto& prefix : prefixes) prefix = prompts.prefix(dataset.repetition_prefix_tokens);

  std::vector<Sample> samples(dataset.prompts);
  for (size_t i = 0; i < samples.size(); ++i) {
    samples[i] =
        prompts.extend(prefixes[i * prefixes.size() / samples.size()],
                       dataset.repetition_prefix_tokens + dataset.repetition_suffix_tokens);
    samples[i].output_tokens = dataset.output_tokens.value_or(dataset.repetition_output_tokens);
  }
  if (!dataset.keep_order) std::ranges::shuffle(samples, random);
  return samples;
}

}  // namespace

options::Group dataset_flags(DatasetOptions& dataset) {
  using namespace options::rows;
  using options::variable;
  const auto tokens = [](int least) { return integer(least, kMostTokens); };
  // clang-format off
  return {"Dataset", {
      works("--dataset-name",
            one_of({{"random", Name::random}, {"sharegpt", Name::sharegpt},
                    {"prefix_repetition", Name::prefix_repetition}}),
            variable(dataset.name), "By default sharegpt if there is a path, or else random."),
      works("--dataset-path --dataset", text(), variable(dataset.path),
            "Conversations in ShareGPT's format, as a JSON list or one to a line."),
      works("--num-prompts", integer(1), variable(dataset.prompts), "How many prompts to send."),
      works("--output-len", tokens(1), variable(dataset.output_tokens),
            "Output tokens, for whichever dataset is chosen."),
      works("--disable-shuffle", boolean(), variable(dataset.keep_order),
            "Keep the order of the file, or of the prefixes."),
      works("--no-oversample", boolean(), variable(dataset.no_oversample),
            "Send fewer prompts rather than repeat those of a short file."),
      works("--random-input-len --input-len", tokens(1), variable(dataset.random_input_tokens),
            "Tokens of a random prompt, after the prefix."),
      works("--random-output-len", tokens(1), variable(dataset.random_output_tokens),
            "Output tokens for a random prompt."),
      works("--random-prefix-len --prefix-len", tokens(0), variable(dataset.random_prefix_tokens),
            "Tokens of a prefix that all random prompts share."),
      works("--random-range-ratio", number(0, 1), variable(dataset.random_range_ratio),
            "Random lengths vary by up to this share either way."),
      works("--sharegpt-output-len", tokens(1), variable(dataset.sharegpt_output_tokens),
            "Output tokens, instead of the length of each conversation's first answer."),
      works("--prefix-repetition-num-prefixes", integer(1), variable(dataset.repetition_prefixes),
            "How many prefixes the prompts are divided among."),
      works("--prefix-repetition-prefix-len", tokens(0), variable(dataset.repetition_prefix_tokens),
            "Tokens of each prefix."),
      works("--prefix-repetition-suffix-len", tokens(1), variable(dataset.repetition_suffix_tokens),
            "Tokens of each prompt, after its prefix."),
      works("--prefix-repetition-output-len", tokens(1), variable(dataset.repetition_output_tokens),
            "Output tokens for each of those prompts."),
  }};
  // clang-format on
}

void check_dataset(const DatasetOptions& dataset) {
  const bool reads_file = dataset.chosen() == Name::sharegpt;
  if (reads_file && dataset.path.empty()) throw Error("the sharegpt dataset needs --dataset-path");
  if (!reads_file && !dataset.path.empty()) {
    throw Error("--dataset-path is read only by --dataset-name sharegpt");
  }
  if (dataset.random_range_ratio >= 1) {
    throw Error("--random-range-ratio must be below 1; 0 gives fixed lengths");
  }
}

std::vector<Sample> draw_samples(const DatasetOptions& dataset, const Tokenizer& tokenizer,
                                 uint64_t seed) {
  std::mt19937_64 random(seed);
  switch (dataset.chosen()) {
    case Name::sharegpt:
      return draw_conversations(dataset, tokenizer, random);
    case Name::prefix_repetition:
      return draw_repetitions(dataset, tokenizer, random);
    case Name::random:
      break;
  }
  return draw_random(dataset, tokenizer, random);
}

}  // namespace tokenmill::bench
