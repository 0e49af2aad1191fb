#include "text/parsers/tool_signatures.h"

#include <vector>

#include "base/json.h"

namespace tokenmill {
namespace {

// References may go round in circles.
constexpr size_t kMostAlternatives = 64;

const Json& member(const Json& object, const std::string& key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

const Json* resolve(const Json& root, const Json& reference) {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) {
    return nullptr;
  }
  try {
    return &root.at(Json::json_pointer(reference.get<std::string>().substr(1)));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

// Iterating over a JSON scalar gives that scalar, and over null nothing.
TypeNames allowed_types(const Json& root, const Json& parameter) {
  TypeNames types;
  std::vector<const Json*> schemas = {&parameter};
  for (size_t i = 0; i < schemas.size() && i < kMostAlternatives; ++i) {
    const Json& schema = *schemas[i];
    for (const Json& type : member(schema, "type")) {
      if (type.is_string()) types.insert(type.get<std::string>());
    }
    for (const Json& value : member(schema, "enum")) types.insert(type_name_of(value));
    if (schema.contains("const")) types.insert(type_name_of(schema["const"]));
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& alternative : member(schema, key)) schemas.push_back(&alternative);
    }
    if (const Json* target = resolve(root, member(schema, "$ref"))) schemas.push_back(target);
  }
  if (types.contains("number")) types.insert("integer");
  return types;
}

}  // namespace

void ToolSignatures::add(const std::string& tool, const Json* parameters) {
  tools_.emplace(tool, std::make_shared<Json>(parameters != nullptr ? *parameters : Json()));
}

TypeNames ToolSignatures::types_of(const std::string& tool, const std::string& parameter) const {
  const auto found = tools_.find(tool);
  if (found == tools_.end()) return {};
  const Json& schema = *found->second;
  return allowed_types(schema, member(member(schema, "properties"), parameter));
}

std::string type_name_of(const Json& value) {
  return value.is_number_integer() ? "integer" : value.type_name();
}

}  // namespace tokenmill
