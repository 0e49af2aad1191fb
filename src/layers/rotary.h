#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/config.h"

namespace tokenmill {

// Rotary position embedding, with any scaling applied.
struct Rotary {
  // Radians per position, for each pair of channels. Channels beyond these pairs are not rotated.
  std::vector<float> frequencies;
  float scale = 1;  // Multiplies the rotated channels of queries and keys.
  // The scaling stretches the context by `stretch`, from `unstretched_length` if that is set and
  // otherwise from the length that the config states.
  double stretch = 1;
  std::optional<int> unstretched_length;
  // LongRoPE: a model that is served beyond `short_length` uses these, at every position.
  std::vector<float> long_frequencies;
  int short_length = 0;
  // DeepSeek's form of YaRN also multiplies whole attention scores by this.
  float score_gain = 1;
  std::array<int, 3> axis_pairs = {};  // As in RotarySpec.

  const std::vector<float>& frequencies_for(int served_length) const {
    return short_length > 0 && served_length > short_length ? long_frequencies : frequencies;
  }
};

// What a family assumes where its config is silent.
struct RotaryDefaults {
  double theta = 10'000;
  double rotated_share = 1;
};

// Unscaled, over `width` channels.
Rotary make_rotary(double theta, int width);

// Reads rope_theta, partial_rotary_factor, and rope_scaling or rope_parameters. Throws Error for an
// unknown type.
Rotary read_rotary(const Config& config, int head_width, const RotaryDefaults& defaults = {});

// For a model whose sliding layers have a table of their own.
struct LayerRotaries {
  Rotary full;
  Rotary sliding;
};

// Reads rope_parameters by layer type, or else the above for full attention and an unscaled
// rope_local_base_freq.
LayerRotaries read_layer_rotaries(const Config& config, int head_width, double default_full_theta,
                                  double default_sliding_theta);

// The cosines and sines of each row of a step.
class RotaryAngles {
 public:
  RotaryAngles(Backend& backend, const Rotary& rotary, const StepLimits& limits);

  // Follows Backend::begin_step().
  void update();
  const Activations* get() const { return angles_.get(); }

 private:
  Backend& backend_;
  std::unique_ptr<Vector> frequencies_;
  RotarySpec spec_;
  std::unique_ptr<Activations> angles_;
};

}  // namespace tokenmill
