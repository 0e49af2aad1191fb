#include "engine/options/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace tokenmill::options {
namespace {

bool means_unset(const Json& value) {
  if (value.is_array() && value.size() == 1) return means_unset(value.front());
  const auto* text = value.get_ptr<const std::string*>();
  return value.is_null() || (text != nullptr && (text->empty() || *text == "None"));
}

Json json_or_string(const Json& value) {
  const bool is_json = value.is_string() && Json::accept(value.get_ref<const std::string&>());
  return is_json ? parse_json(value.get_ref<const std::string&>()) : value;
}

// A path that ends in + appends comma-separated strings to a list.
void put_at_path(Json& object, std::string_view path, const Json& value) {
  const bool appends = path.ends_with('+');
  Json* place = &object;
  for (const std::string_view key : split(path.substr(0, path.size() - (appends ? 1 : 0)), '.')) {
    if (!place->is_object()) *place = Json::object();
    place = &(*place)[std::string(key)];
  }
  if (appends) {
    if (!place->is_array()) *place = Json::array();
    const std::string items = value.is_string() ? value.get<std::string>() : dump_json(value);
    for (const std::string_view item : split(items, ',')) place->push_back(item);
  } else if (const Json parsed = json_or_string(value); place->is_object() && parsed.is_object()) {
    place->update(parsed, true);
  } else {
    *place = parsed;
  }
}

void refuse_unless_neutral(std::string_view name, const Option& option, const Value& value) {
  const std::string text = to_text(option.type, value);
  const auto& neutral = option.neutral_values;
  if (std::ranges::count(neutral, text) > 0) return;
  if (neutral.empty() || option.type.kind == Kind::boolean ||
      option.type.kind == Kind::json_object) {
    throw Error("{}: {} is not supported", name, option.help);
  }
  throw Error("{} {}: {} is not supported; use {}", name, text, option.help,
              fmt::join(neutral, " or "));
}

void derive_defaults(Options& options, bool sequences_were_set) {
  // An unset shell variable gives an empty word, which must never pass as a key.
  std::erase(options.server.api_keys, "");
  auto& names = options.frontend.served_model_names;
  std::erase(names, "");
  if (names.empty()) names.push_back(options.source.model);

  EngineOptions& engine = options.engine;
  const int tokens = engine.max_num_batched_tokens.value_or(engine.max_num_seqs);
  if (tokens < engine.max_num_seqs && sequences_were_set) {
    throw Error("--max-num-batched-tokens ({}) must be at least --max-num-seqs ({})", tokens,
                engine.max_num_seqs);
  }
  engine.max_num_seqs = std::min(engine.max_num_seqs, tokens);
}

void check_companions(const Options& options) {
  const FrontendOptions& frontend = options.frontend;
  if (frontend.enable_auto_tool_choice && frontend.tool_call_parser.empty()) {
    throw Error("--enable-auto-tool-choice needs --tool-call-parser");
  }
  if (!frontend.lora_modules.empty() && !options.engine.enable_lora) {
    throw Error("--lora-modules needs --enable-lora");
  }
}

// Half a TLS set-up must not leave a server open that its operator takes to be guarded.
void check_companions(const ServerOptions& server) {
  const bool checks_clients = server.ssl_cert_reqs != ServerOptions::ClientCertificate::none;
  for (const auto& [flag, is_set] : {std::pair{"--ssl-keyfile", !server.ssl_keyfile.empty()},
                                     {"--ssl-ca-certs", !server.ssl_ca_certs.empty()},
                                     {"--ssl-cert-reqs", checks_clients}}) {
    if (is_set && server.ssl_certfile.empty()) throw Error("{} needs --ssl-certfile", flag);
  }
  if (checks_clients && server.ssl_ca_certs.empty()) {
    throw Error("--ssl-cert-reqs needs --ssl-ca-certs");
  }
  if (server.uds_mode && server.uds.empty()) throw Error("--uds-mode needs --uds");
}

// Browsers send an origin without the slash that people copy from the address bar.
void tidy_addresses(ServerOptions& server) {
  for (std::string& origin : server.allowed_origins) {
    if (origin.ends_with('/')) origin.pop_back();
  }
  std::string& root = server.root_path;
  if (!root.empty() && !root.starts_with('/') && root.find("://") == root.npos) root = "/" + root;
}

void apply_one(const std::string& name, const Option& option, const Value& value,
               Resolved& result) {
  if (option.disposition == Disposition::refused) refuse_unless_neutral(name, option, value);
  if (option.disposition == Disposition::ignored) {
    result.notes.push_back(fmt::format("Ignoring {}: no meaning here, as {}", name, option.help));
  }
  if (option.type.kind == Kind::choice) {
    const Choice& choice = *option.type.find_choice(std::get<std::string>(value));
    if (!choice.note.empty()) {
      result.notes.push_back(fmt::format("{} {} {}", name, choice.word, choice.note));
    }
  }
  if (option.field.store) option.field.store(result.options, option.type, value);
}

[[noreturn]] void rethrow_at(const Origin* origin, const Error& error) {
  if (origin == nullptr) throw error;
  throw Error("{}: {}", origin->place, error.what());
}

std::string user_cache_folder(const Settings::Environment& environment) {
  const char* cache = environment("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return cache;
  const char* home = environment("HOME");
  return home != nullptr && *home != '\0' ? fmt::format("{}/.cache", home) : "";
}

}  // namespace

Settings Settings::from_environment(const Environment& environment, const Table& known) {
  Settings found(known);
  for (const Option* option : all_options(known)) {
    for (const std::string_view name : split(option->names, ' ')) {
      const char* text = name.starts_with('-') ? nullptr : environment(std::string(name).c_str());
      if (text == nullptr || trim(text).empty()) continue;
      Setting& setting = found.settings_[option];
      setting.name += fmt::format("{}{}", setting.name.empty() ? "" : ", ", name);
      setting.value = convert_text(name, option->type, trim(text));
    }
  }
  const bool packs_weights =
      std::ranges::count(all_options(known), "--weight-cache-dir", &Option::name) > 0;
  if (const std::string folder = user_cache_folder(environment);
      packs_weights && !folder.empty() && !found.get("--weight-cache-dir")) {
    found.set("weight-cache-dir", folder + "/tokenmill/weights");
  }
  return found;
}

void Settings::set(std::string_view key, const Json& value) {
  set(find(fmt::format("--{}", key)), value);
}

void Settings::set(const Flag& flag, const Json& value) {
  const Option& option = *flag.option;
  Setting& setting = settings_[&option];
  setting.name = flag.negated ? fmt::format("--no-{}", option.name().substr(2)) : option.name();
  if (!flag.path.empty()) {
    Json object = setting.dotted ? parse_json(std::get<std::string>(*setting.value)) : Json();
    put_at_path(object, flag.path, value);
    setting.value = convert(option.name(), option.type, object);
    setting.dotted = true;
  } else if (setting.dotted) {
    return;
  } else if (means_unset(value) && option.type.may_be_unset) {
    setting.value.reset();
  } else {
    setting.value = convert(option.name(), option.type, value);
    if (flag.negated) setting.value = !std::get<bool>(*setting.value);
  }
}

void Settings::note_origin(const Option& option, Origin origin) {
  Origins& origins = settings_[&option].origins;
  // A repeat replaces the value, with its keys.
  std::erase_if(origins, [&](const Origin& earlier) {
    return earlier.name == origin.name || earlier.name.starts_with(origin.name + ".");
  });
  origins.push_back(std::move(origin));
}

void Settings::fall_back_on(const Settings& weaker) {
  for (const auto& [option, theirs] : weaker.settings_) {
    const auto [ours, is_new] = settings_.try_emplace(option, theirs);
    if (!is_new && ours->second.dotted && theirs.dotted) {
      Json merged = parse_json(std::get<std::string>(*theirs.value));
      const Json given = parse_json(std::get<std::string>(*ours->second.value));
      merged.update(given, true);
      ours->second.value = dump_json(merged);
      ours->second.merged = true;
      for (const Origin& origin : theirs.origins) {
        const std::vector<std::string_view> keys = split(origin.name, '.');
        if (keys.size() > 1 && !given.contains(keys[1])) ours->second.origins.push_back(origin);
      }
    }
  }
}

Settings Settings::shared_with(const Table& other) const {
  Settings shared(other);
  for (const Option* theirs : all_options(other)) {
    for (const auto& [ours, setting] : settings_) {
      const bool is_same = ours->names == theirs->names && ours->help == theirs->help;
      if (is_same && ours->disposition != Disposition::ignored) shared.settings_[theirs] = setting;
    }
  }
  return shared;
}

void Settings::forget_unset() {
  std::erase_if(settings_, [](const auto& entry) { return !entry.second.value; });
}

std::optional<Value> Settings::get(std::string_view flag) const {
  const auto found = settings_.find(find(flag).option);
  return found == settings_.end() ? std::nullopt : found->second.value;
}

Resolved Settings::apply() const {
  Resolved result;
  for (const Option* option : all_options(*known_)) {
    const auto found = settings_.find(option);
    if (found == settings_.end() || !found->second.value) continue;
    const Setting& setting = found->second;
    const Origins& origins = setting.origins;
    result.origins.insert(result.origins.end(), origins.begin(), origins.end());
    try {
      apply_one(setting.name, *option, *setting.value, result);
    } catch (const Error& error) {
      const Origin* named = find_origin(error.what(), origins);
      const bool is_all_from_file = !origins.empty() && !setting.merged;
      rethrow_at(named == nullptr && is_all_from_file ? &origins.front() : named, error);
    }
  }
  return result;
}

Resolved Settings::resolve() const {
  if (!get("--model")) {
    throw Error("no model is given: name a folder or a Hugging Face model before the options");
  }
  Resolved result = apply();
  try {
    check_companions(result.options);
    check_companions(result.options.server);
    derive_defaults(result.options, get("--max-num-seqs").has_value());
  } catch (const Error& error) {
    rethrow_at(find_origin(error.what(), result.origins), error);
  }
  tidy_addresses(result.options.server);
  return result;
}

}  // namespace tokenmill::options
