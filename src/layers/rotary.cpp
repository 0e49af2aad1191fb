#include "layers/rotary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tokenmill {
namespace {

constexpr double kDefaultTheta = 10'000;
constexpr double kFullTurn = 2 * std::numbers::pi;

// Transformers 4 writes rope_theta and rope_scaling; version 5 puts both in rope_parameters.
template <class T>
std::optional<T> find_anywhere(const Config& config, std::string_view key) {
  for (const char* name : {"rope_scaling", "rope_parameters"}) {
    const std::optional<Config> section = config.section(name);
    if (section && section->find<T>(key)) return section->positive<T>(key);
  }
  return config.find<T>(key) ? std::optional(config.positive<T>(key)) : std::nullopt;
}

int original_length(const Config& config) {
  const std::optional<int> length = find_anywhere<int>(config, "original_max_position_embeddings");
  return length ? *length : config.positive<int>("max_position_embeddings");
}

// `share` of the way from the trained frequency to one that is `factor` times slower.
float slowed(float frequency, double factor, double share) {
  return std::lerp(double{frequency}, frequency / factor, std::clamp(share, 0.0, 1.0));
}

void scale_linearly(const Config& scaling, Rotary& rotary) {
  rotary.stretch = scaling.positive<double>("factor");
  for (float& frequency : rotary.frequencies) frequency /= rotary.stretch;
}

// Slows the channels that turn only a few times within the original length. The config states the
// length after scaling.
void scale_as_llama3(const Config& config, const Config& scaling, Rotary& rotary) {
  const auto factor = scaling.positive<double>("factor");
  const auto few_turns = scaling.positive<double>("low_freq_factor");
  const auto many_turns = scaling.positive<double>("high_freq_factor");
  if (many_turns < few_turns) scaling.reject_value("high_freq_factor", "at least low_freq_factor");
  const int length = original_length(config);
  for (float& frequency : rotary.frequencies) {
    const double turns = length * static_cast<double>(frequency) / kFullTurn;
    if (turns >= many_turns) continue;
    frequency = slowed(frequency, factor, (many_turns - turns) / (many_turns - few_turns));
  }
}

double yarn_scale(const Config& scaling, double factor) {
  const auto gain = [&](double weight) {
    return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor);
  };
  const double above = scaling.find<double>("mscale").value_or(0);
  const double below = scaling.find<double>("mscale_all_dim").value_or(0);
  const double derived = above != 0 && below != 0 ? gain(above) / gain(below) : gain(1);
  // attn_factor is vLLM's key, and attention_factor is Transformers'.
  return scaling.positive<double>("attention_factor",
                                  derived * scaling.positive<double>("attn_factor", 1));
}

// YaRN (arXiv:2309.00071): like llama3, but the ramp is linear in the channel's index, and the
// attention logits are sharpened.
void scale_as_yarn(const Config& config, const Config& scaling, double theta, Rotary& rotary) {
  const int length = original_length(config);
  const double factor = scaling.find<double>("factor")
                            ? scaling.positive<double>("factor")
                            : 1.0 * config.positive<int>("max_position_embeddings") / length;
  const int pairs = static_cast<int>(rotary.frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(length / (times * kFullTurn)) / std::log(theta);
  };
  double first = pair_that_turns(scaling.positive<double>("beta_fast", 32));
  double last = pair_that_turns(scaling.positive<double>("beta_slow", 1));
  if (scaling.find<bool>("truncate").value_or(true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2.0 * pairs - 1);
  const double ramp = first == last ? 0.001 : last - first;
  for (int i = 0; i < pairs; ++i) {
    rotary.frequencies[i] = slowed(rotary.frequencies[i], factor, (i - first) / ramp);
  }
  rotary.scale = yarn_scale(scaling, factor);
  rotary.stretch = factor;
  rotary.unstretched_length = length;
}

void apply_scaling(const Config& config, const Config& scaling, double theta, Rotary& rotary) {
  const char* key = scaling.find<std::string>("type") && !scaling.find<std::string>("rope_type")
                        ? "type"
                        : "rope_type";
  const std::optional<std::string> type = scaling.find<std::string>(key);
  if (!type && scaling.find<double>("factor")) scaling.reject(key, "is missing");
  if (!type || type == "default") return;
  if (type == "linear") {
    scale_linearly(scaling, rotary);
  } else if (type == "llama3") {
    scale_as_llama3(config, scaling, rotary);
  } else if (type == "yarn") {
    scale_as_yarn(config, scaling, theta, rotary);
  } else {
    scaling.reject(
        key, fmt::format("\"{}\" is not supported (default, linear, llama3 and yarn are)", *type));
  }
}

}  // namespace

Rotary read_rotary(const Config& config, int head_width) {
  if (find_anywhere<double>(config, "partial_rotary_factor").value_or(1) != 1) {
    config.reject("partial_rotary_factor", "other than 1 is not supported");
  }
  const double theta = find_anywhere<double>(config, "rope_theta").value_or(kDefaultTheta);
  if (theta <= 1) config.reject("rope_theta", "must be greater than 1");

  Rotary rotary;
  for (int channel = 0; channel < head_width; channel += 2) {
    rotary.frequencies.push_back(std::pow(theta, -1.0 * channel / head_width));
  }
  std::optional<Config> scaling = config.section("rope_scaling");
  if (!scaling) scaling = config.section("rope_parameters");
  if (scaling) apply_scaling(config, *scaling, theta, rotary);
  return rotary;
}

}  // namespace tokenmill
