#include "server/triton/model_config.h"

#include <algorithm>
#include <span>

#include "base/files.h"
#include "base/json.h"
#include "base/strings.h"
#include "checkpoint/weight_files.h"
#include "server/triton/grpc_module.h"
#include "server/triton/tensors.h"
#include "text/utf8.h"

namespace tokenmill::triton {
namespace {

// Protobuf writes 64-bit integers as strings, and Triton as numbers.
void unquote_integers(Json& value, std::string_view key) {
  const bool holds_integers = key == "dims" || key == "shape" || key == "versions" ||
                              key.ends_with("_microseconds") || key.ends_with("priority_level") ||
                              key == "priority_levels";
  if (value.is_string() && holds_integers) {
    if (const auto number = parse_number<int64_t>(value.get<std::string>())) value = *number;
  } else if (value.is_object()) {
    for (const auto& member : value.items()) unquote_integers(member.value(), member.key());
  } else if (value.is_array()) {
    for (Json& item : value) unquote_integers(item, key);
  }
}

void add_missing_tensors(Json& declared, std::span<const TensorSpec> specs, bool are_inputs) {
  for (const TensorSpec& spec : specs) {
    const auto is_it = [&](const Json& tensor) { return tensor["name"] == spec.name; };
    if (std::any_of(declared.begin(), declared.end(), is_it)) continue;
    Json& tensor = declared.emplace_back(Json{
        {"name", spec.name},
        {"data_type", fmt::format("TYPE_{}", spec.datatype == "BYTES" ? "STRING" : spec.datatype)},
        {"dims", Json::array({spec.length})}});
    if (are_inputs) tensor["optional"] = spec.name != "text_input";
  }
}

class Completer {
 public:
  Completer(const ParsedConfig& parsed, std::string source)
      : source_(std::move(source)), lines_(parsed.lines), config_(parse_json(parsed.json)) {
    unquote_integers(config_, "");
  }

  FolderConfig complete(const std::string& name, const std::vector<int64_t>& present) {
    fill_in("name", name, "the name of the model's folder");
    fill_in("backend", "vllm", "the only backend that tokenmill has");
    if (is_set("platform")) refuse("platform", "only backend: \"vllm\" is served");
    if (config_["max_batch_size"] != 0) {
      refuse("max_batch_size", "it must be 0, as the engine does its own batching");
    }
    FolderConfig result{.versions = choose_versions(present)};
    for (const Json& input : config_["input"]) {
      const std::string input_name = input["name"];
      if (find_input(input_name) == nullptr) result.unused_inputs.insert(input_name);
    }
    note_what_is_ignored(result.notes);
    add_missing_tensors(config_["input"], kInputs, true);
    add_missing_tensors(config_["output"], kOutputs, false);
    config_["model_transaction_policy"] = {{"decoupled", true}};
    result.json = dump_json(config_);
    return result;
  }

 private:
  [[noreturn]] void refuse(const std::string& key, const std::string& why) const {
    const std::string line = lines_.contains(key) ? fmt::format(", line {}", lines_.at(key)) : "";
    throw Error("{}{}, key '{}': {}", source_, line, key, why);
  }

  bool is_set(const char* key) const { return !config_.value(key, "").empty(); }

  void fill_in(const char* key, const std::string& value, const char* meaning) {
    if (is_set(key) && config_[key] != value) {
      refuse(key, fmt::format("it must be \"{}\", {}, not {:.100}", value, meaning,
                              dump_json(config_[key])));
    }
    config_[key] = value;
  }

  std::vector<int64_t> choose_versions(std::vector<int64_t> versions) {
    Json& policy = config_["version_policy"];
    if (policy.empty()) policy = {{"latest", {{"num_versions", 1}}}};
    if (policy.contains("latest")) {
      const auto count =
          std::min(policy["latest"]["num_versions"].get<int64_t>(), std::ssize(versions));
      versions.erase(versions.begin(), versions.end() - count);
    } else if (policy.contains("specific")) {
      const std::set<int64_t> wanted = policy["specific"]["versions"];
      for (const int64_t version : wanted) {
        if (std::ranges::count(versions, version) > 0) continue;
        refuse("version_policy", fmt::format("there is no folder for version {}", version));
      }
      versions.assign(wanted.begin(), wanted.end());
    }
    if (versions.empty()) refuse("version_policy", "it selects no version");
    return versions;
  }

  void note_what_is_ignored(std::vector<std::string>& notes) const {
    int64_t instances = 0;
    for (const Json& group : config_["instance_group"]) {
      instances += std::max(group["count"].get<int>(), 1);
    }
    if (instances > 1) notes.emplace_back("One instance serves, whatever instance_group counts");
    for (const char* key : {"dynamic_batching", "optimization", "model_warmup", "response_cache",
                            "model_repository_agents", "model_metrics", "metric_tags"}) {
      if (config_.value(key, Json()).empty()) continue;
      notes.push_back(fmt::format("Ignoring {} of {}: no meaning here", key, source_));
    }
  }

  std::string source_;
  std::map<std::string, int> lines_;
  Json config_;
};

// Line ends and spaces as protobuf's parser knows them.
std::string tidy_spaces(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string tidy;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view pair = text.substr(i, 2);
    if (pair == "\r\n" || pair == kNoBreakSpace) ++i;
    tidy += pair == kNoBreakSpace ? ' ' : pair.front() == '\r' ? '\n' : pair.front();
  }
  return tidy;
}

// The parser names the key only if that is what it does not know, so the line is quoted too.
[[noreturn]] void throw_syntax_error(const std::string& file, std::string_view text,
                                     const ParsedConfig& parsed) {
  const std::vector<std::string_view> lines =
      split(text.substr(0, text.find_last_not_of(" \n") + 1), '\n');
  const auto number = std::clamp<size_t>(parsed.error_line, 1, lines.size());
  const std::string line = replace_invalid_utf8(trim(lines[number - 1]));
  const bool has_curly_quotes = line.find("\xE2\x80") != line.npos;
  throw Error("{}, line {}, at `{:.100}`: {}", file, number, line,
              has_curly_quotes ? "write straight quotes" : replace_invalid_utf8(parsed.error));
}

}  // namespace

FolderConfig read_config(const std::filesystem::path& file, const std::string& model_name,
                         const std::vector<int64_t>& present) {
  const std::string text = is_listed(file) ? tidy_spaces(read_text_file(file)) : "";
  const ParsedConfig parsed = grpc_module().parse_config_text(text);
  if (!parsed.error.empty()) throw_syntax_error(file.string(), text, parsed);
  return Completer(parsed, file.string()).complete(model_name, present);
}

FolderConfig read_config_json(const std::string& json, const std::string& model_name,
                              const std::vector<int64_t>& present) {
  constexpr size_t kMaxBytes = size_t{256} << 10;  // Filled in, it may grow a hundredfold.
  const std::string source = "the parameter 'config'";
  if (json.size() > kMaxBytes) throw Error("{} may have at most {} bytes", source, kMaxBytes);
  const ParsedConfig parsed = grpc_module().parse_config_json(json);
  if (!parsed.error.empty()) throw Error("{}: {:.300}", source, replace_invalid_utf8(parsed.error));
  return Completer(parsed, source).complete(model_name, present);
}

}  // namespace tokenmill::triton
