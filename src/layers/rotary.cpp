#include "layers/rotary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace tokenmill {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;

// Transformers 4 writes rope_theta and rope_scaling; version 5 puts both in rope_parameters.
struct Settings {
  const Config& config;
  std::optional<Config> scaling;
  std::optional<Config> parameters;

  template <class T>
  std::optional<T> find(std::string_view key) const {
    for (const std::optional<Config>& section : {scaling, parameters}) {
      if (section && section->find<T>(key)) return section->positive<T>(key);
    }
    return config.find<T>(key) ? std::optional(config.positive<T>(key)) : std::nullopt;
  }

  int stated_length() const { return config.positive<int>("max_position_embeddings"); }

  int original_length() const {
    const std::optional<int> length = find<int>("original_max_position_embeddings");
    return length ? *length : stated_length();
  }
};

// How much longer than the original the context has become.
double read_factor(const Settings& settings, const Config& scaling) {
  return scaling.find<double>("factor")
             ? scaling.positive<double>("factor")
             : 1.0 * settings.stated_length() / settings.original_length();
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
void scale_as_llama3(const Settings& settings, const Config& scaling, Rotary& rotary) {
  const auto factor = scaling.positive<double>("factor");
  const auto few_turns = scaling.positive<double>("low_freq_factor");
  const auto many_turns = scaling.positive<double>("high_freq_factor");
  if (many_turns < few_turns) scaling.reject_value("high_freq_factor", "at least low_freq_factor");
  const int length = settings.original_length();
  for (float& frequency : rotary.frequencies) {
    const double turns = length * static_cast<double>(frequency) / kFullTurn;
    if (turns >= many_turns) continue;
    frequency = slowed(frequency, factor, (many_turns - turns) / (many_turns - few_turns));
  }
}

void set_yarn_gains(const Config& scaling, double factor, Rotary& rotary) {
  const auto gain = [&](double weight) {
    return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor);
  };
  const double above = scaling.find<double>("mscale").value_or(0);
  const double below = scaling.find<double>("mscale_all_dim").value_or(0);
  const double derived = above != 0 && below != 0 ? gain(above) / gain(below) : gain(1);
  // attn_factor is vLLM's key, and attention_factor is Transformers'.
  rotary.scale = scaling.positive<double>("attention_factor",
                                          derived * scaling.positive<double>("attn_factor", 1));
  rotary.score_gain = gain(below) * gain(below);
}

// YaRN (arXiv:2309.00071): like llama3, but the ramp is linear in the channel's index, and the
// attention logits are sharpened.
void scale_as_yarn(const Settings& settings, const Config& scaling, double theta, Rotary& rotary) {
  const int length = settings.original_length();
  const double factor = read_factor(settings, scaling);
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
  set_yarn_gains(scaling, factor, rotary);
  rotary.stretch = factor;
  rotary.unstretched_length = length;
}

std::vector<float> divide_by_list(const Config& scaling, std::string_view key,
                                  std::vector<float> frequencies) {
  const std::optional<std::vector<double>> divisors = scaling.find<std::vector<double>>(key);
  if (!divisors) scaling.reject(key, "is missing");
  if (divisors->size() != frequencies.size() || std::ranges::min(*divisors) <= 0) {
    scaling.reject(key, fmt::format("must list {} positive numbers", frequencies.size()));
  }
  for (size_t i = 0; i < frequencies.size(); ++i) frequencies[i] /= (*divisors)[i];
  return frequencies;
}

// LongRoPE (arXiv:2402.13753): each channel has a factor of its own. The config states the length
// after scaling.
void scale_as_longrope(const Settings& settings, const Config& scaling, Rotary& rotary) {
  rotary.short_length = settings.original_length();
  rotary.long_frequencies = divide_by_list(scaling, "long_factor", rotary.frequencies);
  rotary.frequencies = divide_by_list(scaling, "short_factor", rotary.frequencies);
  const double factor = read_factor(settings, scaling);
  const double derived =
      factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(rotary.short_length));
  rotary.scale = scaling.positive<double>("attention_factor", derived);
}

void apply_scaling(const Settings& settings, const Config& scaling, double theta, Rotary& rotary) {
  const char* key = scaling.find<std::string>("type") && !scaling.find<std::string>("rope_type")
                        ? "type"
                        : "rope_type";
  const std::optional<std::string> type = scaling.find<std::string>(key);
  if (!type && scaling.find<double>("factor")) scaling.reject(key, "is missing");
  if (!type || type == "default" || type == "mrope") return;
  // Early Phi-3 configs have two other names for LongRoPE.
  const bool has_lists = scaling.find<std::vector<double>>("long_factor").has_value();
  if (type == "linear") {
    scale_linearly(scaling, rotary);
  } else if (type == "llama3") {
    scale_as_llama3(settings, scaling, rotary);
  } else if (type == "longrope" || type == "su" || (type == "yarn" && has_lists)) {
    scale_as_longrope(settings, scaling, rotary);
  } else if (type == "yarn" || type == "deepseek_yarn") {
    scale_as_yarn(settings, scaling, theta, rotary);
  } else {
    scaling.reject(key, fmt::format("\"{}\" is not supported (default, linear, llama3, yarn, "
                                    "longrope and mrope are)",
                                    *type));
  }
}

void read_axes(const Config& section, Rotary& rotary) {
  const std::optional<std::vector<int>> pairs = section.find<std::vector<int>>("mrope_section");
  if (!pairs) return;
  if (section.flag("mrope_interleaved")) section.reject("mrope_interleaved", "is not supported");
  if (pairs->size() != rotary.axis_pairs.size() || std::ranges::min(*pairs) < 0 ||
      std::accumulate(pairs->begin(), pairs->end(), size_t{0}) != rotary.frequencies.size()) {
    section.reject_value("mrope_section",
                         fmt::format("three counts that add up to {}", rotary.frequencies.size()));
  }
  std::ranges::copy(*pairs, rotary.axis_pairs.begin());
}

Rotary read(const Settings& settings, int head_width, const RotaryDefaults& defaults) {
  const double share =
      settings.find<double>("partial_rotary_factor").value_or(defaults.rotated_share);
  const int width = static_cast<int>(head_width * std::min(share, 1.0));
  if (share > 1 || width == 0 || width % 2 != 0) {
    settings.config.reject(
        "partial_rotary_factor",
        fmt::format("must select an even number of a head's {} channels", head_width));
  }
  const double theta = settings.find<double>("rope_theta").value_or(defaults.theta);
  if (theta <= 1) settings.config.reject("rope_theta", "must be greater than 1");

  Rotary rotary = make_rotary(theta, width);
  if (settings.parameters) read_axes(*settings.parameters, rotary);
  if (settings.scaling) read_axes(*settings.scaling, rotary);
  const std::optional<Config>& scaling = settings.scaling ? settings.scaling : settings.parameters;
  if (scaling) apply_scaling(settings, *scaling, theta, rotary);
  return rotary;
}

}  // namespace

Rotary make_rotary(double theta, int width) {
  Rotary rotary;
  for (int channel = 0; channel < width; channel += 2) {
    rotary.frequencies.push_back(std::pow(theta, -1.0 * channel / width));
  }
  return rotary;
}

Rotary read_rotary(const Config& config, int head_width, const RotaryDefaults& defaults) {
  return read({config, config.section("rope_scaling"), config.section("rope_parameters")},
              head_width, defaults);
}

LayerRotaries read_layer_rotaries(const Config& config, int head_width, double default_full_theta,
                                  double default_sliding_theta) {
  const std::optional<Config> parameters = config.section("rope_parameters");
  const std::optional<Config> full =
      parameters ? parameters->section("full_attention") : parameters;
  const std::optional<Config> sliding =
      parameters ? parameters->section("sliding_attention") : parameters;
  const double sliding_theta =
      config.positive<double>("rope_local_base_freq", default_sliding_theta);
  // The sliding layers' section stands alone: the keys at the top are the full layers'.
  return {.full = read({config, config.section("rope_scaling"), full ? full : parameters},
                       head_width, {default_full_theta}),
          .sliding = sliding ? read({*sliding, {}, sliding}, head_width, {sliding_theta})
                             : make_rotary(sliding_theta, head_width)};
}

RotaryAngles::RotaryAngles(Backend& backend, const Rotary& rotary, const StepLimits& limits)
    : backend_(backend),
      frequencies_(backend.load_vector(rotary.frequencies_for(limits.positions))),
      spec_{frequencies_.get(), rotary.scale, rotary.axis_pairs},
      angles_(backend.make_activations(limits.rows, 2 * std::ssize(rotary.frequencies))) {}

void RotaryAngles::update() { backend_.attention().rotary_angles(spec_, *angles_); }

}  // namespace tokenmill
