#include "checkpoint/hub/repository.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/gguf/settings.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/gguf_lookup.h"
#include "checkpoint/quantized/ascend_description.h"
#include "checkpoint/quantized/saved_format.h"
#include "checkpoint/shard_index.h"
#include "checkpoint/weight_files.h"

namespace tokenmill::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kSentencePiece = "tokenizer.model";
constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kModules = "modules.json";
constexpr const char* kGgufAdvice =
    "For GGUF files, add the quantization to the name, as in :Q4_K_M";

using Names = std::vector<std::string>;

std::set<std::string> shards_in(const fs::path& index) {
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : read_shard_index(index)) shards.insert(shard);
  return shards;
}

// Every repository of use to us has one of these.
Names telling_files() { return {kConfig, kTokenizer, kAdapterConfig, kSentencePiece}; }

Names weight_files(const std::string& prefix = "") {
  Names names;
  for (const WeightLayout& layout : kWeightLayouts) {
    names.insert(names.end(), {prefix + layout.single, prefix + layout.index});
  }
  return names;
}

// Those that a quantized format prefers come first. Whoever reads its settings in earnest reports
// their faults.
Names model_weight_files(const fs::path& folder) {
  Names names = weight_files();
  try {
    const Config config(std::make_shared<const Json>(read_config_json(folder)), kConfig);
    if (const std::optional<SavedFormat> format = detect_saved_format(folder, config)) {
      names.insert(names.begin(), format->weight_files.begin(), format->weight_files.end());
    }
    return names;
  } catch (const Error&) {
    return names;
  }
}

// The folders of the sentence-transformers modules of one kind, each with a slash. Whoever reads
// the list in earnest reports its faults.
Names module_folders(const fs::path& folder, std::string_view kind) {
  Names folders;
  if (!fs::exists(folder / kModules)) return folders;
  for (const Json& module : read_json_file(folder / kModules)) {
    const auto text = [&](const char* key) {
      return module.contains(key) && module[key].is_string() ? module[key].get<std::string>() : "";
    };
    if (text("type").ends_with(kind) && stays_inside(text("path"))) {
      folders.push_back(text("path") + "/");
    }
  }
  return folders;
}

}  // namespace

Repository::Repository(const std::string& name, const std::string& wanted,
                       const HubOptions& options)
    : name_(name),
      revision_(options.revision.empty() ? "main" : options.revision),
      settings_(read_settings(options)),
      cache_(settings_.cache, name),
      client_(settings_, name) {
  if (!stays_inside(revision_)) throw Error("'{}' is not a valid revision", revision_);
  if (wanted.empty()) {
    commit_ = is_commit(revision_) ? revision_ : pin_commit();
    return;
  }
  const auto found = locate_gguf({name, revision_, wanted}, settings_, cache_, client_);
  commit_ = found.commit;
  gguf_parts_ = gguf::part_names(found.name);
}

fs::path Repository::fetch_config() {
  if (is_gguf()) return fetch_gguf(/*is_model=*/true);
  Names companions = {"generation_config.json", kModules, "preprocessor_config.json",
                      "processor_config.json"};
  companions.insert(companions.end(), kFormatFiles.begin(), kFormatFiles.end());
  companions.insert(companions.end(), quantized::kAscendDescriptions.begin(),
                    quantized::kAscendDescriptions.end());
  fetch_group({kConfig}, companions, kGgufAdvice);
  fetch_module_settings();
  return folder();
}

fs::path Repository::preview() { return is_gguf() ? preview_gguf() : fetch_config(); }

fs::path Repository::fetch_tokenizer() {
  if (is_gguf()) return fetch_gguf(/*is_model=*/false);
  fetch_group(
      {kTokenizer, kSentencePiece},
      {kConfig, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
       "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja"},
      "Nor has it a tokenizer.model: use --tokenizer to name a model that has either");
  return folder();
}

fs::path Repository::fetch_weights() {
  if (is_gguf()) return fetch_config();
  for (const std::string& module : module_folders(folder(), ".Dense")) {
    fetch_weights_in(module, weight_files(module));
  }
  fetch_weights_in("", model_weight_files(folder()));
  cache_.note_commit(revision_, commit_);
  return folder();
}

fs::path Repository::fetch_adapter() {
  fetch_group({kAdapterFiles.begin(), kAdapterFiles.end()}, {kAdapterConfig},
              "Only LoRA adapters in the PEFT format are supported");
  return folder();
}

// The real file, if it is cached or the server does not state its size.
fs::path Repository::preview_gguf() {
  const auto is_cached = [&](const std::string& part) { return cache_.has(commit_, part); };
  if (std::ranges::all_of(gguf_parts_, is_cached)) return download_gguf();
  preview_.emplace();
  std::vector<fs::path> paths;
  for (const std::string& part : gguf_parts_) {
    const RemoteFile file = client_.look_up(commit_, part, Patience::full);
    if (!file.exists) throw_missing(part, "It is a part of the model");
    if (!file.size) return download_gguf();
    paths.push_back(preview_->add(client_, file));
  }
  return paths.front();
}

// With `is_model`, a family or tensor type that we cannot run is refused before the download.
fs::path Repository::fetch_gguf(bool is_model) {
  if (is_model) gguf::check_model(preview_gguf());
  preview_.reset();
  return download_gguf();
}

// Fetches the first of `mains` that exists, and whichever of `companions` do. The former comes
// last, so once it is cached, its companions have most likely been asked for.
void Repository::fetch_group(const Names& mains, const Names& companions, std::string_view advice) {
  fetch_companions(companions, first_cached(commit_, mains).has_value());
  fetch_first(mains, advice);
  // A new commit must not displace one that can be served offline until it can be, too.
  const std::optional<std::string> old_commit = cache_.commit_of(revision_);
  if (!old_commit || *old_commit == commit_ ||
      !first_cached(*old_commit, model_weight_files(cache_.snapshot(*old_commit)))) {
    cache_.note_commit(revision_, commit_);
  }
}

void Repository::fetch_module_settings() {
  if (!cache_.has(commit_, kModules)) return;
  Names names = {"sentence_bert_config.json", "config_sentence_transformers.json",
                 "tokenizer_config.json"};
  for (const char* kind : {".Pooling", ".Dense"}) {
    for (const std::string& module : module_folders(folder(), kind)) {
      names.push_back(module + kConfig);
    }
  }
  fetch_companions(names, first_cached(commit_, weight_files()).has_value());
}

std::optional<std::string> Repository::first_cached(const std::string& commit,
                                                    const Names& names) const {
  for (const std::string& name : names) {
    if (cache_.has(commit, name)) return name;
  }
  return std::nullopt;
}

fs::path Repository::download_gguf() {
  for (const std::string& part : gguf_parts_) {
    if (!fetch(part)) throw_missing(part, "It is a part of the model");
  }
  cache_.note_commit(revision_, commit_);
  return folder() / gguf_parts_.front();
}

// Any of `names` will do, so one that is cached spares the others.
std::string Repository::fetch_first(const Names& names, std::string_view advice) {
  if (const std::optional<std::string> cached = first_cached(commit_, names)) return *cached;
  for (const std::string& name : names) {
    if (fetch(name)) return name;
  }
  throw_missing(names.front(), advice);
}

void Repository::fetch_companions(const Names& names, bool can_do_without) {
  for (const std::string& name : names) {
    if (settings_.offline || cache_.is_known_absent(commit_, name)) continue;
    if (can_do_without) {
      fetch_if_hub_answers(name);
    } else {
      fetch(name);
    }
  }
}

void Repository::fetch_weights_in(const std::string& prefix, const Names& names) {
  const std::string found =
      fetch_first(names, fmt::format("Nor has it a pytorch_model.bin. {}", kGgufAdvice));
  if (!found.ends_with(".index.json")) return;
  for (const std::string& shard : shards_in(folder() / found)) {
    if (!fetch(prefix + shard)) throw_missing(prefix + shard, "Its index names that file");
  }
}

std::string Repository::pin_commit() {
  const std::optional<std::string> cached = cache_.commit_of(revision_);
  if (settings_.offline) {
    if (!cached) throw_not_cached(fmt::format("revision '{}'", revision_));
    return *cached;
  }
  if (!cached || !first_cached(*cached, telling_files())) {
    return ask_for_commit(Patience::full);
  }
  try {
    return ask_for_commit(Patience::brief);
  } catch (const Error& error) {
    rely_on_cache(error);
    return *cached;
  }
}

std::string Repository::ask_for_commit(Patience patience) {
  for (const std::string& name : telling_files()) {
    std::string commit = client_.find_commit(revision_, name, patience);
    if (!commit.empty()) return commit;
  }
  throw Error("{} is neither a local folder nor a model on {} with a revision '{}'. {}", name_,
              settings_.endpoint, revision_, kGgufAdvice);
}

void Repository::rely_on_cache(const Error& error) {
  log::warning("Using the cached {} without checking for updates: {}", name_, error.what());
  hub_failed_ = true;
}

void Repository::fetch_if_hub_answers(const std::string& name) {
  try {
    if (!hub_failed_) fetch(name, Patience::brief);
  } catch (const Error& error) {
    rely_on_cache(error);
  }
}

// False if the commit has no such file.
bool Repository::fetch(const std::string& name, Patience patience) {
  if (cache_.has(commit_, name)) return true;
  if (settings_.offline) {
    if (cache_.is_known_absent(commit_, name)) return false;
    throw_not_cached(name);
  }
  const RemoteFile file = client_.look_up(commit_, name, patience);
  if (!file.exists) {
    cache_.note_absent(commit_, name);
    return false;
  }
  const BlobLock lock = cache_.lock(file.etag);
  if (cache_.has(commit_, name)) return true;  // Fetched by whoever held the lock.
  const fs::path blob = cache_.blob(file.etag);
  if (!fs::exists(blob)) download(client_, file, blob, settings_.progress_bar);
  cache_.link(commit_, name, file.etag);
  return true;
}

void Repository::throw_missing(std::string_view file, std::string_view advice) const {
  throw Error("{} has no {} at revision '{}'. {}", name_, file, revision_, advice);
}

void Repository::throw_not_cached(std::string_view what) const {
  throw Error("{} of {} is not in the cache at {}, and HF_HUB_OFFLINE forbids downloads", what,
              name_, settings_.cache.string());
}

}  // namespace tokenmill::hub
