#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace tokenmill {

// What an adapter's adapter_config.json says about each module.
class PeftConfig {
 public:
  // Throws Error, naming the key, for anything but plain LoRA and rsLoRA.
  explicit PeftConfig(const std::filesystem::path& folder);

  // A value for the modules whose names match a pattern.
  struct Override {
    std::function<bool(const std::string& module)> matches;
    double value;
  };

  int rank_of(const std::string& module) const;
  float scale_of(const std::string& module) const;

 private:
  int rank_;
  double alpha_;
  bool is_rank_stabilized_;
  std::vector<Override> ranks_;
  std::vector<Override> alphas_;
};

}  // namespace tokenmill
