#include "checkpoint/shard_index.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"

namespace tokenmill {

namespace fs = std::filesystem;

std::map<std::string, std::string> read_shard_index(const fs::path& path) {
  const Json index = read_json_file(path);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object()) throw Error("{} has no weight_map", path.string());
  std::map<std::string, std::string> files;
  for (const auto& [name, file] : map->get_ref<const Json::object_t&>()) {
    std::string shard = file.is_string() ? file.get<std::string>() : "";
    if (shard.starts_with("./")) shard.erase(0, 2);
    if (!stays_inside(shard)) {
      throw Error("{} puts {} in {}, which is not a file within the model's folder", path.string(),
                  name, dump_json(file));
    }
    files[name] = shard;
  }
  return files;
}

bool stays_inside(std::string_view name) {
  const fs::path path(name);
  const auto is_plain = [](const fs::path& part) {
    return !part.empty() && part != "." && part != "..";
  };
  return !name.empty() && name.find('\0') == std::string_view::npos && path.is_relative() &&
         std::ranges::all_of(path, is_plain);
}

}  // namespace tokenmill
