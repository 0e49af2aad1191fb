#include "engine/options/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill::options {
namespace {

// Aliases can make a short file endless.
constexpr int kMostDepth = 32;
constexpr int kMostValues = 100'000;

// YAML types only the scalars that have neither quotes nor a tag.
bool is_plain(const YAML::Node& node) { return node.IsScalar() && node.Tag() == "?"; }

std::optional<bool> as_boolean(const YAML::Node& node) {
  bool value = false;
  // The library also takes y and n, which Python's does not.
  if (!is_plain(node) || node.Scalar().size() < 2 || !YAML::convert<bool>::decode(node, value)) {
    return std::nullopt;
  }
  return value;
}

Json typed_scalar(const YAML::Node& node) {
  if (const auto boolean = as_boolean(node)) return *boolean;
  const std::string& text = node.Scalar();
  if (!is_plain(node) || text.find_first_of("0123456789") == std::string::npos) return text;
  if (const auto integer = parse_number<int64_t>(text)) return *integer;
  if (const auto number = parse_number<double>(text)) return *number;
  return text;
}

Json to_json(const YAML::Node& node, int depth, int& values) {
  if (depth > kMostDepth || ++values > kMostValues) throw Error("the value is too large");
  if (node.IsScalar()) return typed_scalar(node);
  Json result = node.IsMap() ? Json::object() : node.IsSequence() ? Json::array() : Json();
  for (const auto& child : node) {
    if (node.IsMap()) {
      result[child.first.Scalar()] = to_json(child.second, depth + 1, values);
    } else {
      result.push_back(to_json(child, depth + 1, values));
    }
  }
  return result;
}

// Scalars stay as they were written, so that a key 0123 or a revision 1.10 keeps its digits.
Json value_for(const Flag& flag, const YAML::Node& node) {
  if (node.IsScalar() && flag.path.empty()) return node.Scalar();
  int values = 0;
  Json value = to_json(node, 0, values);
  for (size_t i = 0; node.IsSequence() && flag.path.empty() && i < node.size(); ++i) {
    if (node[i].IsScalar()) value[i] = node[i].Scalar();
  }
  return value;
}

std::string place_of(const YAML::Mark& mark, const std::string& file) {
  return fmt::format("{}, line {}", file, mark.line + 1);
}

void note_origins(Settings& settings, const Flag& flag, const YAML::Node& key,
                  const YAML::Node& node, const std::string& file) {
  const Option& option = *flag.option;
  const auto name_of = [&](std::string path) {
    std::ranges::replace(path, '-', '_');
    return fmt::format("{}{}{}", option.name(), path.empty() ? "" : ".", path);
  };
  const bool is_text = option.type.kind == Kind::text && !option.type.secret;
  settings.note_origin(
      option, {name_of(flag.path), is_text ? node.Scalar() : "", place_of(key.Mark(), file)});
  if (!node.IsMap() || !flag.path.empty()) return;
  for (const auto& member : node) {
    settings.note_origin(option,
                         {name_of(member.first.Scalar()), "", place_of(member.first.Mark(), file)});
  }
}

void read_entry(Settings& settings, const YAML::Node& key_node, const YAML::Node& node,
                const std::string& file) {
  const std::string& key = key_node.Scalar();
  // Without the space, YAML takes the value, which may be a secret, for a part of the key.
  if (key.find_first_of(":= ") != std::string::npos) throw Error("expected 'name: value'");
  const Flag flag = settings.find(key.starts_with('-') ? key : "--" + key);
  const ValueType& type = flag.option->type;
  if (flag.option->name() == "--config" || flag.option->name() == "--help") {
    throw Error("{} works only on the command line", flag.option->name());
  }
  // As in vLLM, false drops a flag that takes a value, and true gives the flag alone.
  if (const auto boolean = as_boolean(node);
      boolean && type.kind != Kind::boolean && flag.path.empty()) {
    if (!*boolean || type.may_be_bare) return;
    throw Error("{} needs a value, not '{}'", flag.option->name(), node.Scalar());
  }
  settings.set(flag, value_for(flag, node));
  note_origins(settings, flag, key_node, node, file);
}

void read_map(Settings& settings, const YAML::Node& map, const std::string& file) {
  if (map.IsNull()) return;
  if (!map.IsMap()) {
    throw Error("{}: expected lines such as 'max-model-len: 4096'", place_of(map.Mark(), file));
  }
  for (const auto& entry : map) {
    try {
      read_entry(settings, entry.first, entry.second, file);
    } catch (const Error& error) {
      throw Error("{}: {}", place_of(entry.first.Mark(), file), error.what());
    }
  }
}

// YAML takes a carriage return alone for a line break, but the library does not.
std::string with_line_feeds(std::string text) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
  }
  return text;
}

// The library's messages do not name the slips that come with pasted text.
std::string describe(const YAML::Exception& error, std::string_view text) {
  if (text.find("\xC2\xA0") != std::string_view::npos) {
    return "it holds no-break spaces; replace them with plain ones";
  }
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('\t')) return "indent with spaces, not tabs";
    if (line.starts_with("```")) return "remove the ``` lines of Markdown";
  }
  return error.msg;
}

// If only white space is left, the library lets a quotation run to the end of the file, and every
// later option would be lost in it.
void require_closed_quotes(const std::string& text, const std::string& file) {
  try {
    YAML::LoadAll(text + "\n#");
  } catch (const YAML::Exception& error) {
    if (error.msg != YAML::ErrorMsg::EOF_IN_SCALAR) return;
    const YAML::Node document = YAML::LoadAll(text + "\n").back();
    YAML::Mark last = document.Mark();
    if (document.IsMap()) {
      for (const auto& entry : document) last = entry.first.Mark();
    }
    throw Error("{}: invalid YAML: a quotation mark is not closed", place_of(last, file));
  }
}

}  // namespace

Settings read_config_file(const std::filesystem::path& path, const Table& known) {
  const std::string text = with_line_feeds(read_text_file(path));
  Settings settings(known);
  try {
    require_closed_quotes(text, path.string());
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      read_map(settings, document, path.string());
    }
  } catch (const YAML::Exception& error) {
    throw Error("{}: invalid YAML: {}", place_of(error.mark, path.string()), describe(error, text));
  }
  return settings;
}

}  // namespace tokenmill::options
