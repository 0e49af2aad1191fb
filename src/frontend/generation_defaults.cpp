#include "frontend/generation_defaults.h"

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/settings.h"
#include "frontend/json_fields.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFileName = "generation_config.json";

// Transformers' own default, which it writes into files whose authors chose none.
constexpr int kTransformersTopK = 50;

// Calls `read` on the object, and has its errors name `source`.
template <class Read>
void read_object(const Json& object, const std::string& source, const Read& read) {
  if (!object.is_object()) throw Error("{} must hold a JSON object", source);
  try {
    read(Field(&object));
  } catch (const InvalidRequest& error) {
    throw Error("{}: {}", source, error.what());
  }
}

void apply_settings(const Field& config, GenerationDefaults& defaults) {
  SamplingParams& sampling = defaults.sampling;
  config["temperature"].read_into(sampling.temperature);
  config["top_p"].read_into(sampling.top_p);
  config["top_k"].read_into(sampling.top_k);
  config["min_p"].read_into(sampling.min_p);
  config["repetition_penalty"].read_into(sampling.repetition_penalty);
  config["max_new_tokens"].read_into(defaults.max_new_tokens);
  if (defaults.max_new_tokens.value_or(1) < 1) config["max_new_tokens"].refuse("at least 1");
  validate(sampling, /*vocab_size=*/1, kAllLogprobs);
}

Json read_settings(const fs::path& file) {
  return gguf::is_gguf(file) ? gguf::read_generation_config(file) : read_json_file(file);
}

std::vector<TokenId> read_eos_tokens(const fs::path& file) {
  std::vector<TokenId> tokens;
  if (!fs::exists(file)) return tokens;
  read_object(read_settings(file), file.string(), [&](const Field& config) {
    const Field eos = config["eos_token_id"];
    if (eos)
      tokens = eos.is_list() ? eos.as<std::vector<TokenId>>() : std::vector{eos.as<TokenId>()};
  });
  return tokens;
}

// They are a common reason for replies that differ from another server's.
void log_changes(const GenerationDefaults& defaults) {
  const SamplingParams usual;
  const SamplingParams& ours = defaults.sampling;
  std::string changes;
  const auto note = [&changes](const char* name, auto value, auto usual_value) {
    if (value != usual_value) changes += fmt::format(" {}={}", name, value);
  };
  note("temperature", ours.temperature, usual.temperature);
  note("top_p", ours.top_p, usual.top_p);
  note("top_k", ours.top_k, usual.top_k);
  note("min_p", ours.min_p, usual.min_p);
  note("repetition_penalty", ours.repetition_penalty, usual.repetition_penalty);
  note("max_new_tokens", defaults.max_new_tokens.value_or(0), 0);
  if (!changes.empty()) log::info("Request defaults (see --generation-config):{}", changes);
}

}  // namespace

GenerationDefaults read_generation_defaults(const FrontendOptions& options,
                                            const fs::path& model_folder) {
  const std::string& choice = options.generation_config;
  const bool is_folder = choice != "auto" && choice != "vllm";
  const fs::path folder = is_folder ? fs::path(choice) : model_folder;
  const fs::path file = gguf::is_gguf(folder) ? folder : folder / kFileName;
  const bool exists = fs::exists(file);
  if (is_folder && !exists) {
    throw Error("--generation-config must be auto, vllm or a folder with a {}, got '{}'", kFileName,
                choice);
  }

  GenerationDefaults defaults;
  defaults.eos_token_ids = read_eos_tokens(exists ? file : model_folder / "config.json");
  Json settings = exists && choice != "vllm" ? read_settings(file) : Json::object();
  if (settings["top_k"] == kTransformersTopK) settings.erase("top_k");

  const Json overrides = parse_json(options.override_generation_config);
  const auto apply = [&](const Field& config) { apply_settings(config, defaults); };
  // What is overridden is not read, so an override can mend a file.
  for (const auto& entry : overrides.items()) settings.erase(entry.key());
  read_object(settings, file.string(), apply);
  read_object(overrides, "--override-generation-config", apply);
  log_changes(defaults);
  return defaults;
}

}  // namespace tokenmill
