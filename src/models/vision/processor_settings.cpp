#include "models/vision/processor_settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/config_file.h"
#include "models/families/common_keys.h"

namespace tokenmill {
namespace {

using Numbers = std::vector<double>;

constexpr std::string_view kCommonDefaults = R"({"do_resize": true, "do_rescale": true,
    "do_normalize": true, "rescale_factor": 0.00392156862745098})";

// Transformers 5 saves the settings inside processor_config.json, and looks there first.
Config read_settings_file(const std::filesystem::path& folder) {
  const std::optional<Config> whole = find_config_file(folder / "processor_config.json");
  std::optional<Config> settings = whole ? whole->section("image_processor") : std::nullopt;
  if (!settings) settings = find_config_file(folder / "preprocessor_config.json");
  if (!settings) {
    throw Error("{} has no preprocessor_config.json, which says how to prepare images",
                folder.string());
  }
  return *settings;
}

}  // namespace

template <class T>
const Config& ProcessorSettings::source_of(std::string_view key) const {
  const auto states = [&](const Config& source) { return source.find<T>(key).has_value(); };
  return *std::find_if(sources_.begin(), sources_.end() - 1, states);
}

ProcessorSettings::ProcessorSettings(const ModelFiles& files, std::string_view defaults)
    : sources_{files.processor_overrides, read_settings_file(files.folder),
               Config(std::make_shared<const Json>(parse_json(defaults)), "the defaults")
                   .with_defaults(kCommonDefaults)} {
  if (!flag("do_resize")) source_of<bool>("do_resize").reject_value("do_resize", "true");
}

ProcessorSettings::Size ProcessorSettings::size(std::string_view section, std::string_view edge,
                                                int largest, std::string_view flat_key) const {
  for (const Config& source : sources_) {
    const bool overridden = &source == &sources_.front();
    if (!flat_key.empty() && source.find<int>(flat_key)) {
      return {read_at_most(source, flat_key, {}, largest), overridden};
    }
    const std::optional<Config> edges = source.section(section);
    if (edges && edges->find<int>(edge))
      return {read_at_most(*edges, edge, {}, largest), overridden};
  }
  sources_[1].reject(section, fmt::format("must state {}", edge));
}

bool ProcessorSettings::flag(std::string_view key) const { return source_of<bool>(key).flag(key); }

ResizeFilter ProcessorSettings::filter() const {
  const Config& source = source_of<int>("resample");
  const int filter = source.find<int>("resample").value_or(0);
  if (filter < 1 || filter > 3) {
    source.reject_value("resample", "1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
  }
  return static_cast<ResizeFilter>(filter);
}

PixelScale ProcessorSettings::pixel_scale() const {
  const double factor = flag("do_rescale")
                            ? source_of<double>("rescale_factor").positive<double>("rescale_factor")
                            : 1;
  const bool normalizes = flag("do_normalize");
  const std::array<double, 3> means = per_channel("image_mean");
  const std::array<double, 3> deviations = per_channel("image_std");
  if (std::ranges::min(deviations) <= 0) {
    source_of<Numbers>("image_std").reject_value("image_std", "greater than 0");
  }
  PixelScale scale;
  for (int i = 0; i < 3; ++i) {
    scale.gains[i] = normalizes ? factor / deviations[i] : factor;
    scale.offsets[i] = normalizes ? -means[i] / deviations[i] : 0;
  }
  return scale;
}

void ProcessorSettings::expect(std::string_view key, int value) const {
  const Config& source = source_of<int>(key);
  if (source.find<int>(key).value_or(value) != value) {
    source.reject_value(key, fmt::format("{}, as in config.json", value));
  }
}

std::array<double, 3> ProcessorSettings::per_channel(std::string_view key) const {
  const Config& source = source_of<Numbers>(key);
  const Numbers values = source.find<Numbers>(key).value_or(Numbers());
  if (values.size() == 1) return {values[0], values[0], values[0]};
  if (values.size() != 3) source.reject_value(key, "one number or three");
  return {values[0], values[1], values[2]};
}

}  // namespace tokenmill
