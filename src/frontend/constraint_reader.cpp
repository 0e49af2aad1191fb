#include "frontend/constraint_reader.h"

#include <array>
#include <utility>
#include <vector>

#include "base/json.h"

namespace tokenmill {
namespace {

using enum GrammarSpec::Kind;

struct Spelling {
  GrammarSpec::Kind kind;
  const char* older;  // a field of the body
  const char* newer;  // a member of structured_outputs
};

constexpr std::array kSpellings{
    Spelling{json_schema, "guided_json", "json"}, Spelling{regex, "guided_regex", "regex"},
    Spelling{choice, "guided_choice", "choice"}, Spelling{grammar, "guided_grammar", "grammar"},
    Spelling{structural_tag, "structural_tag", "structural_tag"}};

// JSON may come as itself or inside a string.
std::string json_text(const Field& field) {
  if (field.is_string()) return field.as<std::string>();
  if (!field.json().is_object() && !field.json().is_boolean()) {
    field.refuse("an object, or a string that holds one");
  }
  return dump_json(field.json());
}

GrammarSpec read_spec(GrammarSpec::Kind kind, const Field& field) {
  GrammarSpec spec{.kind = kind, .field = field.path()};
  if (kind == choice) {
    spec.choices = field.as<std::vector<std::string>>();
  } else {
    spec.text = kind == regex || kind == grammar ? field.as<std::string>() : json_text(field);
  }
  return spec;
}

std::optional<GrammarSpec> read_response_format(const Field& format) {
  if (!format || format.object()->empty()) return std::nullopt;
  const auto type = format["type"].as<std::string>();
  if (type == "text") return std::nullopt;
  if (type == "structural_tag") return read_spec(structural_tag, format);
  if (type == "json_object") {
    // llama.cpp's clients put a schema here, and expect it to hold.
    if (const Field schema = format["schema"]) return read_spec(json_schema, schema);
    return GrammarSpec{.kind = json_object, .field = format.path()};
  }
  if (type != "json_schema") {
    format["type"].refuse("'text', 'json_object', 'json_schema' or 'structural_tag'");
  }
  return read_spec(json_schema, format["json_schema"]["schema"]);
}

std::vector<GrammarSpec> read_specs(const Field& body) {
  std::vector<GrammarSpec> specs;
  const Field outputs = body["structured_outputs"];
  for (const auto& [kind, older, newer] : kSpellings) {
    for (const Field& field : {body[older], outputs[newer]}) {
      if (field) specs.push_back(read_spec(kind, field));
    }
  }
  if (const Field any = outputs["json_object"]; any.value_or(false)) {
    specs.push_back({.kind = json_object, .field = any.path()});
  }
  if (auto spec = read_response_format(body["response_format"])) specs.push_back(std::move(*spec));
  return specs;
}

// Clients that serve several releases of vLLM send one constraint in each spelling, and some add
// JSON mode to a schema.
bool is_implied_by(const GrammarSpec& spec, const GrammarSpec& other) {
  if (spec.kind == json_object && other.kind == json_schema) return true;
  return spec.kind == other.kind && spec.text == other.text && spec.choices == other.choices;
}

}  // namespace

std::optional<GrammarSpec> read_constraint(const Field& body, const FrontendOptions& options) {
  std::optional<GrammarSpec> found;
  for (GrammarSpec& spec : read_specs(body)) {
    if (found && is_implied_by(spec, *found)) continue;
    if (found && !is_implied_by(*found, spec)) {
      throw InvalidRequest(spec.field, "Only one of '{}' and '{}' may constrain the output.",
                           found->field, spec.field);
    }
    found = std::move(spec);
  }
  if (!found) return found;
  const Field outputs = body["structured_outputs"];
  body["guided_whitespace_pattern"].read_into(found->whitespace_pattern);
  outputs["whitespace_pattern"].read_into(found->whitespace_pattern);
  found->disable_any_whitespace =
      outputs["disable_any_whitespace"].value_or(options.disable_any_whitespace);
  found->disable_additional_properties =
      outputs["disable_additional_properties"].value_or(options.disable_additional_properties);
  return found;
}

}  // namespace tokenmill
