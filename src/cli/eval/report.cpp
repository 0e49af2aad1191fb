#include "cli/eval/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/json.h"
#include "cli/bench/distribution.h"

namespace tokenmill::eval {
namespace {

struct Estimate {
  double value;
  double error;  // The standard error, as if tokens were independent.
};

template <class Field>
bench::Distribution distribution_of(const Evaluation& evaluation, Field field) {
  std::vector<double> values;
  values.reserve(evaluation.scores.size());
  for (const TokenScore& score : evaluation.scores) values.push_back(std::invoke(field, score));
  return bench::Distribution(std::move(values));
}

template <class Field>
Estimate mean_of(const Evaluation& evaluation, Field field) {
  const bench::Distribution values = distribution_of(evaluation, field);
  const double freedom = std::max(1.0, static_cast<double>(evaluation.scores.size()) - 1);
  return {values.mean(), values.deviation() / std::sqrt(freedom)};
}

Estimate exponential(const Estimate& estimate) {
  const double value = std::exp(estimate.value);
  return {value, value * estimate.error};
}

struct Comparison {
  Estimate reference_perplexity;
  Estimate perplexity_ratio;
  Estimate divergence;
  double divergence_p99;
  Estimate agreement;
};

Comparison compare(const Evaluation& evaluation) {
  const auto extra_loss = [](const TokenScore& score) { return score.loss - score.reference_loss; };
  return {exponential(mean_of(evaluation, &TokenScore::reference_loss)),
          exponential(mean_of(evaluation, extra_loss)),
          mean_of(evaluation, &TokenScore::divergence),
          distribution_of(evaluation, &TokenScore::divergence).percentile(99),
          mean_of(evaluation, &TokenScore::same_top_token)};
}

Estimate perplexity_of(const Evaluation& evaluation) {
  return exponential(mean_of(evaluation, &TokenScore::loss));
}

}  // namespace

void print_table(const Evaluation& evaluation) {
  fmt::print("Model           {}\n", evaluation.model);
  fmt::print("Scored          {} tokens in {} window{} of {}\n", evaluation.scores.size(),
             evaluation.windows, evaluation.windows == 1 ? "" : "s", evaluation.window);
  const Estimate perplexity = perplexity_of(evaluation);
  fmt::print("Perplexity      {:.4f} ± {:.4f}\n", perplexity.value, perplexity.error);
  if (evaluation.reference.empty()) return;

  const auto [reference, ratio, divergence, divergence_p99, agreement] = compare(evaluation);
  fmt::print("\nAgainst         {}\n", evaluation.reference);
  fmt::print("Its perplexity  {:.4f} ± {:.4f}\n", reference.value, reference.error);
  fmt::print("Change          {:+.2f}% ± {:.2f}%\n", 100 * (ratio.value - 1), 100 * ratio.error);
  fmt::print("KL divergence   {:.6f} ± {:.6f}; 99% of tokens are within {:.6f}\n", divergence.value,
             divergence.error, divergence_p99);
  fmt::print("Same top token  {:.1f}% ± {:.1f}%\n", 100 * agreement.value, 100 * agreement.error);
}

void print_json(const Evaluation& evaluation) {
  Json result = {{"model", evaluation.model},
                 {"window", evaluation.window},
                 {"windows", evaluation.windows},
                 {"scored_tokens", evaluation.scores.size()}};
  const auto add = [&result](const std::string& key, const Estimate& estimate) {
    result[key] = estimate.value;
    result[key + "_error"] = estimate.error;
  };
  add("perplexity", perplexity_of(evaluation));
  if (!evaluation.reference.empty()) {
    const Comparison comparison = compare(evaluation);
    result["against"] = evaluation.reference;
    add("against_perplexity", comparison.reference_perplexity);
    add("perplexity_ratio", comparison.perplexity_ratio);
    add("kl_divergence", comparison.divergence);
    result["kl_divergence_p99"] = comparison.divergence_p99;
    add("top_token_agreement", comparison.agreement);
  }
  fmt::print("{}\n", dump_json(result));
}

}  // namespace tokenmill::eval
