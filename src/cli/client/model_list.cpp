#include "cli/client/model_list.h"

#include "base/json.h"

namespace tokenmill {

std::optional<ListedModel> fetch_first_model(const Target& list) {
  const Json listed = Json::parse(fetch(list), nullptr, false);
  const auto first = [&](const std::string& key) {
    const Json::json_pointer at("/data/0/" + key);
    return listed.contains(at) && listed[at].is_string() ? listed[at].get<std::string>() : "";
  };
  if (first("id").empty()) return std::nullopt;
  return ListedModel{first("id"), first("root")};
}

}  // namespace tokenmill
