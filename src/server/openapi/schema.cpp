#include "server/openapi/schema.h"

namespace tokenmill::openapi {

Members operator+(Members first, const Members& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Json boolean() { return {{"type", "boolean"}}; }

Json text() { return {{"type", "string"}}; }

Json integer(std::optional<int> least) {
  Json schema = {{"type", "integer"}};
  if (least) schema["minimum"] = *least;
  return schema;
}

Json number(std::optional<double> least, std::optional<double> most) {
  Json schema = {{"type", "number"}};
  if (least) schema["minimum"] = *least;
  if (most) schema["maximum"] = *most;
  return schema;
}

Json word(const std::vector<const char*>& words) { return {{"type", "string"}, {"enum", words}}; }

Json list(Json item, int least_items) {
  Json schema = {{"type", "array"}, {"items", std::move(item)}};
  if (least_items > 0) schema["minItems"] = least_items;
  return schema;
}

Json either(std::vector<Json> schemas) { return {{"anyOf", std::move(schemas)}}; }

Json object(const Members& required, const Members& optional) {
  Json schema = {{"type", "object"}};
  for (const Member& member : required) {
    schema["properties"][member.name] = member.schema;
    schema["required"].push_back(member.name);
  }
  for (const Member& member : optional) {
    Json choices = member.schema.value("anyOf", Json::array({member.schema}));
    choices.push_back({{"type", "null"}});
    schema["properties"][member.name]["anyOf"] = std::move(choices);
  }
  return schema;
}

Json typed(const char* type, const Members& required, const Members& optional) {
  return object(Members{{"type", word({type})}} + required, optional);
}

}  // namespace tokenmill::openapi
