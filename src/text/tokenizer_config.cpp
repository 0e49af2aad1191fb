#include "text/tokenizer_config.h"

#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/strings.h"
#include "checkpoint/gguf/file.h"
#include "text/gguf_tokenizer.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

Json read_object_if_present(const fs::path& path) {
  if (!fs::exists(path)) return Json::object();
  Json object = read_json_file(path);
  if (!object.is_object()) throw Error("{} must hold a JSON object", path.string());
  return object;
}

Json read_settings(const fs::path& folder) {
  if (gguf::is_gguf(folder)) return read_gguf_tokenizer_config(folder);
  return read_object_if_present(folder / "tokenizer_config.json");
}

// `Source` in bridge/src/settings.rs.
std::string_view source_of(const fs::path& folder) {
  if (gguf::is_gguf(folder)) return "gguf";
  return fs::exists(folder / "tokenizer.json") ? "json" : "sentencepiece";
}

const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  const auto found = object.find(key);
  return found == object.end() ? kAbsent : *found;
}

template <class T>
T member_or(const Json& object, const char* key, T fallback) {
  const Json& value = member(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

std::string usual_class(std::string_view family) {
  if (family.starts_with("qwen")) return "Qwen2Tokenizer";
  if (family == "bert") return "BertTokenizer";
  if (family == "xlm-roberta") return "XLMRobertaTokenizer";
  if (family == "gpt2") return "GPT2Tokenizer";
  return "";
}

// The class that AutoTokenizer picks: the declared one, unless the model's family overrules it.
std::string tokenizer_class(const Json& config, const fs::path& folder) {
  const Json model = read_object_if_present(folder / "config.json");
  const auto family = member_or<std::string>(model, "model_type", "");
  auto name = member_or<std::string>(config, "tokenizer_class", "");
  for (const char* as_saved : {"glm", "glm4", "granite", "mistral", "mixtral", "phi3", "smolvlm"}) {
    if (family == as_saved) return "TokenizersBackend";
  }
  if (family == "qwen2") return "Qwen2Tokenizer";
  if (name.empty()) return usual_class(family);
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  return name;
}

void add_default_tokens(Json& config, std::string_view class_name, bool is_sentencepiece) {
  if (class_name == "LlamaTokenizer" || class_name == "XLMRobertaTokenizer" || is_sentencepiece) {
    config.emplace("bos_token", "<s>");
    config.emplace("eos_token", "</s>");
    config.emplace("unk_token", "<unk>");
  } else if (class_name == "GPT2Tokenizer" || class_name == "Qwen2Tokenizer") {
    config.emplace(class_name == "GPT2Tokenizer" ? "bos_token" : "pad_token", "<|endoftext|>");
    config.emplace("eos_token", "<|endoftext|>");
    config.emplace("unk_token", "<|endoftext|>");
  }
}

// The files give a token as its text, or as an object with its text and some of these flags.
Json added_token(const Json& token, bool special) {
  Json result = {{"content", (token.is_object() ? token.at("content") : token).get<std::string>()}};
  for (const char* flag : {"single_word", "lstrip", "rstrip"}) {
    result[flag] = member_or(token, flag, false);
  }
  result["normalized"] = member_or(token, "normalized", !special);
  result["special"] = special;
  return result;
}

// In the order of their ids, because new tokens are numbered as they come.
Json added_tokens(const Json& config) {
  std::map<uint64_t, Json> by_id;
  for (const auto& [id, token] : member(config, "added_tokens_decoder").items()) {
    const auto number = parse_number<uint64_t>(id);
    if (!number) {
      throw Error("tokenizer_config.json: '{}' in added_tokens_decoder is no token id", id);
    }
    by_id[*number] = added_token(token, member_or(token, "special", false));
  }
  Json tokens = Json::array();
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));
  return tokens;
}

// Older folders list them in a file of their own.
Json read_added_tokens_file(const fs::path& folder) {
  const Json ids = read_object_if_present(folder / "added_tokens.json");
  Json tokens = Json::object();
  for (const auto& [text, id] : ids.items()) tokens[dump_json(id)] = text;
  return tokens;
}

// ChatGLM's own code numbers these after the model's pieces. "sop" must not split "philosophy".
Json chatglm_tokens() {
  Json tokens = Json::array();
  for (const std::string_view text : {"[MASK]", "[gMASK]", "[sMASK]", "sop", "eop", "<|system|>",
                                      "<|user|>", "<|assistant|>", "<|observation|>"}) {
    tokens.push_back(added_token({{"content", text}, {"single_word", text.ends_with("op")}}, true));
  }
  return tokens;
}

// tokenizer.json's post-processor has the last word on this, but tokenizer.model has none.
void add_surrounding_tokens(Json& settings, const Json& config, const Json& variables) {
  const auto token_if = [&](const char* flag, bool by_default, const char* name) {
    const bool is_added = member_or(config, flag, by_default) && variables.contains(name);
    return is_added ? Json::array({variables[name]}) : Json::array();
  };
  settings["tokens_before"] = token_if("add_bos_token", true, "bos_token");
  settings["tokens_after"] = token_if("add_eos_token", false, "eos_token");
  if (settings["class"] == "ChatGLMTokenizer" && settings["source"] == "sentencepiece") {
    settings["added_tokens"] = chatglm_tokens();
    settings["tokens_before"] = Json::array({"[gMASK]", "sop"});
  }
}

Json named_tokens(const Json& config) {
  Json tokens = Json::object();
  const auto add = [&](const std::string& name, const Json& token) {
    if (token.is_string() || token.contains("content")) tokens[name] = added_token(token, true);
  };
  for (const char* name : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token"}) {
    add(name, member(config, name));
  }
  for (const auto& [name, token] : config.items()) {
    if (name.ends_with("_token")) add(name, token);
  }
  if (const Json& extra = member(config, "extra_special_tokens"); extra.is_object()) {
    for (const auto& [name, token] : extra.items()) add(name, token);
  }
  return tokens;
}

TokenizerConfig interpret(Json config, const fs::path& folder) {
  const std::string_view source = source_of(folder);
  const bool is_sentencepiece = source == "sentencepiece";
  if (!config.contains("added_tokens_decoder")) {
    config.update(read_object_if_present(folder / "special_tokens_map.json"));
    if (is_sentencepiece) config["added_tokens_decoder"] = read_added_tokens_file(folder);
  }
  const std::string class_name = tokenizer_class(config, folder);
  add_default_tokens(config, class_name, is_sentencepiece);

  Json variables = Json::object();
  Json special_tokens = Json::array();
  const Json named = named_tokens(config);
  for (const auto& [name, token] : named.items()) {
    variables[name] = token["content"];
    special_tokens.push_back(token);
  }
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    if (!member(config, key).is_array()) continue;
    for (const Json& token : config[key]) special_tokens.push_back(added_token(token, true));
  }

  Json settings = {{"class", class_name},
                   {"source", source},
                   {"do_lower_case", member_or(config, "do_lower_case", true)},
                   {"strip_accents", member(config, "strip_accents")},
                   {"tokenize_chinese_chars", member_or(config, "tokenize_chinese_chars", true)},
                   {"add_prefix_space", member(config, "add_prefix_space")},
                   {"legacy", member_or(config, "legacy", false)},
                   {"split_special_tokens", member_or(config, "split_special_tokens", false)},
                   {"added_tokens", added_tokens(config)},
                   {"special_tokens", special_tokens},
                   {"eos_token", member(variables, "eos_token")}};
  add_surrounding_tokens(settings, config, variables);
  return {.bridge_settings = dump_json(settings), .special_tokens = dump_json(variables)};
}

std::map<std::string, std::string> templates_in(const Json& config, const fs::path& path) {
  const Json& entry = member(config, "chat_template");
  if (entry.is_string()) return {{"default", entry.get<std::string>()}};
  std::map<std::string, std::string> templates;
  for (const auto& [key, item] : entry.items()) {
    const Json name = entry.is_object() ? Json(key) : member(item, "name");
    const Json& text = entry.is_object() ? item : member(item, "template");
    if (!name.is_string() || !text.is_string()) {
      throw Error("{}: chat_template must be text, or a list of names and templates",
                  path.string());
    }
    templates[name.get<std::string>()] = text.get<std::string>();
  }
  return templates;
}

}  // namespace

TokenizerConfig read_tokenizer_config(const fs::path& folder) {
  const fs::path path = folder / "tokenizer_config.json";
  try {
    return interpret(read_settings(folder), folder);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    throw Error("{} or special_tokens_map.json has a bad value: {}", path.string(),
                reason.substr(reason.find("] ") + 2));
  }
}

std::map<std::string, std::string> read_chat_templates(const fs::path& folder) {
  std::map<std::string, std::string> templates;
  for (const auto& [name, file] : {std::pair{"default", "chat_template.jinja"},
                                   {"tool_use", "additional_chat_templates/tool_use.jinja"}}) {
    if (fs::exists(folder / file)) templates[name] = read_text_file(folder / file);
  }
  // An image model's tokenizer may keep a template for text alone, which its processor ignores.
  const fs::path own_file = folder / "chat_template.json";
  if (templates.empty()) templates = templates_in(read_object_if_present(own_file), own_file);
  if (!templates.empty()) return templates;
  return templates_in(read_settings(folder), folder / "tokenizer_config.json");
}

}  // namespace tokenmill
