#include "cli/bench/sharegpt.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/strings.h"

namespace tokenmill::bench {
namespace {

// vLLM's limits, so that both draw from the same conversations.
constexpr int kFewestTokens = 4;
constexpr int kMostPromptTokens = 1024;
constexpr int kMostTokens = 2048;

struct Exchange {
  std::string question;
  std::string answer;
};

// A JSON list, or JSON Lines.
Json read_entries(const std::string& path) {
  Json entries = Json::array();
  if (const std::string text = read_text_file(path); trim(text).starts_with('{')) {
    const std::vector<std::string_view> lines = split(text, '\n');
    for (size_t i = 0; i < lines.size(); ++i) {
      try {
        if (!trim(lines[i]).empty()) entries.push_back(parse_json(lines[i]));
      } catch (const Error& error) {
        throw Error("{} must be a JSON list, or have one conversation on each line. Line {}: {}",
                    path, i + 1, error.what());
      }
    }
    return entries;
  }
  return read_json_file(path);
}

std::vector<Exchange> read_exchanges(const std::string& path) {
  const Json::json_pointer question("/conversations/0/value");
  const Json::json_pointer answer("/conversations/1/value");
  const Json entries = read_entries(path);
  std::vector<Exchange> exchanges;
  for (const Json& entry : entries) {
    const auto has_text = [&](const auto& at) {
      return entry.contains(at) && entry[at].is_string();
    };
    if (has_text(question) && has_text(answer))
      exchanges.push_back({entry[question], entry[answer]});
  }
  if (exchanges.empty()) {
    throw Error(
        R"({} has no entry like {{"conversations": [{{"value": "..."}}, {{"value": "..."}}]}})",
        path);
  }
  if (exchanges.size() < entries.size()) {
    log::info("Leaving out {} of the {} entries in {}, which lack two turns of text",
              entries.size() - exchanges.size(), entries.size(), path);
  }
  return exchanges;
}

std::optional<Sample> to_sample(const Exchange& exchange, std::optional<int> fixed_output,
                                const Tokenizer& tokenizer) {
  const auto count = [&](const std::string& text) {
    return static_cast<int>(tokenizer.encode(text, true).size());
  };
  const int prompt = count(exchange.question);
  const int output = fixed_output ? *fixed_output : count(exchange.answer);
  const bool is_short = prompt < kFewestTokens || (!fixed_output && output < kFewestTokens);
  if (is_short || prompt > kMostPromptTokens || prompt + output > kMostTokens) return std::nullopt;
  return Sample{exchange.question, prompt, output};
}

}  // namespace

std::vector<Sample> draw_conversations(const DatasetOptions& dataset, const Tokenizer& tokenizer,
                                       std::mt19937_64& random) {
  std::vector<Exchange> exchanges = read_exchanges(dataset.path);
  if (!dataset.keep_order) std::ranges::shuffle(exchanges, random);

  const auto output =
      dataset.output_tokens ? dataset.output_tokens : dataset.sharegpt_output_tokens;
  std::vector<Sample> samples;
  for (const Exchange& exchange : exchanges) {
    if (auto sample = to_sample(exchange, output, tokenizer)) samples.push_back(std::move(*sample));
    if (std::ssize(samples) == dataset.prompts) return samples;
  }
  if (samples.empty()) {
    throw Error(
        "no conversation in {} fits: a prompt must have {} to {} tokens, and with its "
        "output at most {}",
        dataset.path, kFewestTokens, kMostPromptTokens, kMostTokens);
  }
  log::warning("{} has only {} conversations that fit{}", dataset.path, samples.size(),
               dataset.no_oversample ? "" : ", so prompts repeat, which a prefix cache speeds up");
  std::uniform_int_distribution<size_t> pick(0, samples.size() - 1);
  while (!dataset.no_oversample && std::ssize(samples) < dataset.prompts) {
    samples.push_back(samples[pick(random)]);
  }
  return samples;
}

}  // namespace tokenmill::bench
