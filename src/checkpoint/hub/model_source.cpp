#include "checkpoint/hub/model_source.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/hub_client.h"
#include "checkpoint/hub/settings.h"
#include "checkpoint/shard_index.h"
#include "checkpoint/weight_files.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;
using hub::Patience;

constexpr const char* kConfig = "config.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kSentencePiece = "tokenizer.model";
constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kModules = "modules.json";

using Names = std::vector<std::string>;

// NAME or OWNER/NAME, by the Hub's rules.
bool is_hub_name(std::string_view name) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const auto is_part = [&](std::string_view part) {
    return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
           std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '-' || c == '.'; });
  };
  const size_t slash = name.find('/');
  return is_part(name.substr(0, slash)) && is_part(name.substr(slash + 1)) &&
         name.find("--") == std::string_view::npos && name.find("..") == std::string_view::npos;
}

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

// One commit of a Hub repository, fetched into the cache as its files are needed.
class ModelSource::Repository {
 public:
  Repository(const std::string& name, const HubOptions& options)
      : name_(name),
        revision_(options.revision.empty() ? "main" : options.revision),
        settings_(hub::read_settings(options)),
        cache_(settings_.cache, name),
        client_(settings_, name) {
    if (!stays_inside(revision_)) throw Error("'{}' is not a valid revision", revision_);
    commit_ = hub::is_commit(revision_) ? revision_ : pin_commit();
  }

  fs::path folder() const { return cache_.snapshot(commit_); }

  // Fetches the first of `mains` that exists, and whichever of `companions` do. The former comes
  // last, so once it is cached, its companions have most likely been asked for.
  void fetch_group(const Names& mains, const Names& companions, std::string_view advice) {
    fetch_companions(companions, first_cached(commit_, mains).has_value());
    fetch_first(mains, advice);
    // A new commit must not displace one that can be served offline until it can be, too.
    const std::optional<std::string> old_commit = cache_.commit_of(revision_);
    if (!old_commit || !first_cached(*old_commit, weight_files())) {
      cache_.note_commit(revision_, commit_);
    }
  }

  void fetch_module_settings() {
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

  void fetch_weights() {
    for (const std::string& module : module_folders(folder(), ".Dense")) fetch_weights_in(module);
    fetch_weights_in("");
    cache_.note_commit(revision_, commit_);
  }

 private:
  std::optional<std::string> first_cached(const std::string& commit, const Names& names) const {
    for (const std::string& name : names) {
      if (cache_.has(commit, name)) return name;
    }
    return std::nullopt;
  }

  // Any of `names` will do, so one that is cached spares the others.
  std::string fetch_first(const Names& names, std::string_view advice) {
    if (const std::optional<std::string> cached = first_cached(commit_, names)) return *cached;
    for (const std::string& name : names) {
      if (fetch(name)) return name;
    }
    throw_missing(names.front(), advice);
  }

  void fetch_companions(const Names& names, bool can_do_without) {
    for (const std::string& name : names) {
      if (settings_.offline || cache_.is_known_absent(commit_, name)) continue;
      if (can_do_without) {
        fetch_if_hub_answers(name);
      } else {
        fetch(name);
      }
    }
  }

  void fetch_weights_in(const std::string& prefix) {
    const std::string found =
        fetch_first(weight_files(prefix),
                    "Weights other than safetensors or pytorch_model.bin are not supported");
    if (!found.ends_with(".index.json")) return;
    for (const std::string& shard : shards_in(folder() / found)) {
      if (!fetch(prefix + shard)) throw_missing(prefix + shard, "Its index names that file");
    }
  }

  std::string pin_commit() {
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

  std::string ask_for_commit(Patience patience) {
    for (const std::string& name : telling_files()) {
      std::string commit = client_.find_commit(revision_, name, patience);
      if (!commit.empty()) return commit;
    }
    throw Error("{} is neither a local folder nor a model on {} with a revision '{}'", name_,
                settings_.endpoint, revision_);
  }

  void rely_on_cache(const Error& error) {
    log::warning("Using the cached {} without checking for updates: {}", name_, error.what());
    hub_failed_ = true;
  }

  void fetch_if_hub_answers(const std::string& name) {
    try {
      if (!hub_failed_) fetch(name, Patience::brief);
    } catch (const Error& error) {
      rely_on_cache(error);
    }
  }

  // False if the commit has no such file.
  bool fetch(const std::string& name, Patience patience = Patience::full) {
    if (cache_.has(commit_, name)) return true;
    if (settings_.offline) {
      if (cache_.is_known_absent(commit_, name)) return false;
      throw_not_cached(name);
    }
    const hub::RemoteFile file = client_.look_up(commit_, name, patience);
    if (!file.exists) {
      cache_.note_absent(commit_, name);
      return false;
    }
    const hub::BlobLock lock = cache_.lock(file.etag);
    if (cache_.has(commit_, name)) return true;  // Fetched by whoever held the lock.
    const fs::path blob = cache_.blob(file.etag);
    if (!fs::exists(blob)) hub::download(client_, file, blob, settings_.progress_bar);
    cache_.link(commit_, name, file.etag);
    return true;
  }

  [[noreturn]] void throw_missing(std::string_view file, std::string_view advice) const {
    throw Error("{} has no {} at revision '{}'. {}", name_, file, revision_, advice);
  }

  [[noreturn]] void throw_not_cached(std::string_view what) const {
    throw Error("{} of {} is not in the cache at {}, and HF_HUB_OFFLINE forbids downloads", what,
                name_, settings_.cache.string());
  }

  std::string name_;
  std::string revision_;
  hub::Settings settings_;
  hub::Cache cache_;
  hub::HubClient client_;
  std::string commit_;
  bool hub_failed_ = false;
};

ModelSource::ModelSource(const std::string& model, const HubOptions& options)
    : folder_(hub::expand_home(model)) {
  std::error_code error;
  const fs::file_status status = fs::status(folder_, error);
  if (fs::is_directory(status)) return;
  if (fs::exists(status)) {
    throw Error("{} is a file. Name the folder that holds config.json and the weights", model);
  }
  if (!is_hub_name(model)) {
    throw Error("cannot open the folder '{}' ({}), and it is not a Hub name such as owner/model",
                model, error.message());
  }
  repository_ = std::make_unique<Repository>(model, options);
  folder_ = repository_->folder();
}

ModelSource::ModelSource(ModelSource&&) noexcept = default;
ModelSource::~ModelSource() = default;

fs::path ModelSource::fetch_config() {
  if (!repository_) return folder_;
  repository_->fetch_group(
      {kConfig},
      {"generation_config.json", kModules, "preprocessor_config.json", "processor_config.json"},
      "Only models in the Transformers format are supported");
  repository_->fetch_module_settings();
  return folder_;
}

fs::path ModelSource::fetch_tokenizer() {
  if (!repository_) return folder_;
  repository_->fetch_group(
      {kTokenizer, kSentencePiece},
      {kConfig, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
       "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja"},
      "Nor has it a tokenizer.model: use --tokenizer to name a model that has either");
  return folder_;
}

fs::path ModelSource::fetch_adapter() {
  if (!repository_) return folder_;
  repository_->fetch_group({kAdapterFiles.begin(), kAdapterFiles.end()}, {kAdapterConfig},
                           "Only LoRA adapters in the PEFT format are supported");
  return folder_;
}

fs::path ModelSource::fetch_weights() {
  if (repository_) repository_->fetch_weights();
  return folder_;
}

}  // namespace tokenmill
