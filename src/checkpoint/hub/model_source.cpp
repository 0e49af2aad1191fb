#include "checkpoint/hub/model_source.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/hub_client.h"
#include "checkpoint/hub/settings.h"
#include "checkpoint/shard_index.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;
using hub::Patience;

constexpr const char* kConfig = "config.json";
constexpr const char* kTokenizer = "tokenizer.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kIndex = "model.safetensors.index.json";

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

  // `main` comes last, so once it is cached, its companions have most likely been asked for.
  void fetch_group(const char* main, std::initializer_list<const char*> companions,
                   std::string_view advice) {
    const bool is_cached = cache_.has(commit_, main);
    for (const char* name : companions) {
      if (settings_.offline || cache_.is_known_absent(commit_, name)) continue;
      if (is_cached) {
        fetch_if_hub_answers(name);
      } else {
        fetch(name);
      }
    }
    if (!fetch(main)) throw_missing(main, advice);
    // A new commit must not displace one that can be served offline until it can be, too.
    const std::optional<std::string> old_commit = cache_.commit_of(revision_);
    if (!old_commit || !has_weights(*old_commit)) cache_.note_commit(revision_, commit_);
  }

  void fetch_weights() {
    if (!has_weights(commit_) && !fetch(kWeights) && !fetch(kIndex)) {
      throw_missing(kWeights, "Weights in other formats than safetensors are not supported");
    }
    if (!cache_.has(commit_, kWeights)) {
      for (const std::string& shard : shards_in(folder() / kIndex)) {
        if (!fetch(shard)) throw_missing(shard, "Its index names that file");
      }
    }
    cache_.note_commit(revision_, commit_);
  }

 private:
  bool has_weights(const std::string& commit) const {
    return cache_.has(commit, kWeights) || cache_.has(commit, kIndex);
  }

  std::string pin_commit() {
    const std::optional<std::string> cached = cache_.commit_of(revision_);
    if (settings_.offline) {
      if (!cached) throw_not_cached(fmt::format("revision '{}'", revision_));
      return *cached;
    }
    if (!cached || !(cache_.has(*cached, kConfig) || cache_.has(*cached, kTokenizer))) {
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
    for (const char* name : {kConfig, kTokenizer}) {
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
    throw Error("{} is a file. Name the folder that holds config.json and the safetensors weights",
                model);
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
  if (repository_) {
    repository_->fetch_group(kConfig, {"generation_config.json"},
                             "Only models in the Transformers format are supported");
  }
  return folder_;
}

fs::path ModelSource::fetch_tokenizer() {
  if (repository_) {
    repository_->fetch_group(
        kTokenizer,
        {kConfig, "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
         "chat_template.json", "additional_chat_templates/tool_use.jinja"},
        "Other tokenizer formats are not supported: use --tokenizer to name a model that has one");
  }
  return folder_;
}

fs::path ModelSource::fetch_weights() {
  if (repository_) repository_->fetch_weights();
  return folder_;
}

}  // namespace tokenmill
