#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "media/image.h"
#include "models/blueprint.h"
#include "models/vision/patches.h"

namespace tokenmill {

// An image processor's settings: the operator's overrides, then the model's file, then a family's
// defaults. Errors name the place that a bad value came from.
class ProcessorSettings {
 public:
  // `defaults` is a JSON object. Throws Error if the model has no such file.
  ProcessorSettings(const ModelFiles& files, std::string_view defaults);

  struct Size {
    int value;
    bool overridden;
  };

  // `section`.`edge`, or the older `flat_key` if there is one. It must be from 1 to `largest`.
  Size size(std::string_view section, std::string_view edge, int largest,
            std::string_view flat_key = {}) const;
  bool flag(std::string_view key) const;
  ResizeFilter filter() const;
  PixelScale pixel_scale() const;

  // Throws Error if `key` is stated and is not the `value` that config.json implies.
  void expect(std::string_view key, int value) const;

 private:
  template <class T>
  const Config& source_of(std::string_view key) const;
  std::array<double, 3> per_channel(std::string_view key) const;

  std::vector<Config> sources_;
};

}  // namespace tokenmill
