#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "base/json_fwd.h"

namespace tokenmill {

// The JSON types that a schema allows: "string", "integer", "null"... Empty if it does not say.
using TypeNames = std::set<std::string>;

// What a parser needs to know of a request's tools, for formats that write values without quotes.
class ToolSignatures {
 public:
  // `parameters` is a JSON schema, or null.
  void add(const std::string& tool, const Json* parameters);

  bool has(const std::string& tool) const { return tools_.contains(tool); }
  TypeNames types_of(const std::string& tool, const std::string& parameter) const;

 private:
  std::map<std::string, std::shared_ptr<const Json>> tools_;
};

// The schema's name for the type of a value.
std::string type_name_of(const Json& value);

}  // namespace tokenmill
