#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"

// The words in which JSON schemas are written here.
namespace tokenmill::openapi {

struct Member {
  std::string name;
  Json schema;
};
using Members = std::vector<Member>;

Members operator+(Members first, const Members& second);

Json boolean();
Json text();
Json integer(std::optional<int> least = {});
Json number(std::optional<double> least = {}, std::optional<double> most = {});
Json word(const std::vector<const char*>& words);
Json list(Json item, int least_items = 0);
Json either(std::vector<Json> schemas);

// Optional members may be null. Unknown ones are allowed, as the routes ignore them.
Json object(const Members& required = {}, const Members& optional = {});

// An object that is told from its kin by its `type`.
Json typed(const char* type, const Members& required = {}, const Members& optional = {});

}  // namespace tokenmill::openapi
