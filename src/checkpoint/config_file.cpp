#include "checkpoint/config_file.h"

#include <memory>

#include "base/json.h"
#include "checkpoint/weight_files.h"

namespace tokenmill {

Config read_config_file(const std::filesystem::path& path) {
  return {std::make_shared<const Json>(read_json_file(path)), path.string()};
}

std::optional<Config> find_config_file(const std::filesystem::path& path) {
  if (!is_listed(path)) return std::nullopt;
  return read_config_file(path);
}

}  // namespace tokenmill
