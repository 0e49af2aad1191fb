#include "checkpoint/hub/model_source.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/gguf/settings.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/gguf_lookup.h"
#include "checkpoint/hub/gguf_preview.h"
#include "checkpoint/hub/hub_client.h"
#include "checkpoint/hub/settings.h"
#include "checkpoint/quantized/ascend_description.h"
#include "checkpoint/quantized/saved_format.h"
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
constexpr const char* kGgufAdvice =
    "For GGUF files, add the quantization to the name, as in :Q4_K_M";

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

// PLACE:WANTED or OWNER/NAME/FILE.gguf, as its two halves. Other names have no second half.
std::pair<std::string, std::string> split_choice(const std::string& model) {
  size_t end = model.rfind(':');
  if (end == std::string::npos && model.ends_with(".gguf")) {
    end = model.find('/', model.find('/') + 1);
    // A mistyped path is no repository.
    if (is_listed(model.substr(0, model.find('/')))) return {model, ""};
  }
  if (end == std::string::npos || end + 1 == model.size()) return {model, ""};
  return {model.substr(0, end), model.substr(end + 1)};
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

// One commit of a Hub repository, fetched into the cache as its files are needed.
class ModelSource::Repository {
 public:
  Repository(const std::string& name, const std::string& wanted, const HubOptions& options)
      : name_(name),
        revision_(options.revision.empty() ? "main" : options.revision),
        settings_(hub::read_settings(options)),
        cache_(settings_.cache, name),
        client_(settings_, name) {
    if (!stays_inside(revision_)) throw Error("'{}' is not a valid revision", revision_);
    if (wanted.empty()) {
      commit_ = hub::is_commit(revision_) ? revision_ : pin_commit();
      return;
    }
    const auto found = hub::locate_gguf({name, revision_, wanted}, settings_, cache_, client_);
    commit_ = found.commit;
    gguf_parts_ = gguf::part_names(found.name);
  }

  fs::path folder() const { return cache_.snapshot(commit_); }
  bool is_gguf() const { return !gguf_parts_.empty(); }

  // The real file, if it is cached or the server does not state its size.
  fs::path preview_gguf() {
    const auto is_cached = [&](const std::string& part) { return cache_.has(commit_, part); };
    if (std::ranges::all_of(gguf_parts_, is_cached)) return download_gguf();
    preview_.emplace();
    std::vector<fs::path> paths;
    for (const std::string& part : gguf_parts_) {
      const hub::RemoteFile file = client_.look_up(commit_, part, Patience::full);
      if (!file.exists) throw_missing(part, "It is a part of the model");
      if (!file.size) return download_gguf();
      paths.push_back(preview_->add(client_, file));
    }
    return paths.front();
  }

  // With `is_model`, a family or tensor type that we cannot run is refused before the download.
  fs::path fetch_gguf(bool is_model) {
    if (is_model) gguf::check_model(preview_gguf());
    preview_.reset();
    return download_gguf();
  }

  // Fetches the first of `mains` that exists, and whichever of `companions` do. The former comes
  // last, so once it is cached, its companions have most likely been asked for.
  void fetch_group(const Names& mains, const Names& companions, std::string_view advice) {
    fetch_companions(companions, first_cached(commit_, mains).has_value());
    fetch_first(mains, advice);
    // A new commit must not displace one that can be served offline until it can be, too.
    const std::optional<std::string> old_commit = cache_.commit_of(revision_);
    if (!old_commit || *old_commit == commit_ ||
        !first_cached(*old_commit, model_weight_files(cache_.snapshot(*old_commit)))) {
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
    for (const std::string& module : module_folders(folder(), ".Dense")) {
      fetch_weights_in(module, weight_files(module));
    }
    fetch_weights_in("", model_weight_files(folder()));
    cache_.note_commit(revision_, commit_);
  }

 private:
  std::optional<std::string> first_cached(const std::string& commit, const Names& names) const {
    for (const std::string& name : names) {
      if (cache_.has(commit, name)) return name;
    }
    return std::nullopt;
  }

  fs::path download_gguf() {
    for (const std::string& part : gguf_parts_) {
      if (!fetch(part)) throw_missing(part, "It is a part of the model");
    }
    cache_.note_commit(revision_, commit_);
    return folder() / gguf_parts_.front();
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

  void fetch_weights_in(const std::string& prefix, const Names& names) {
    const std::string found =
        fetch_first(names, fmt::format("Nor has it a pytorch_model.bin. {}", kGgufAdvice));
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
    throw Error("{} is neither a local folder nor a model on {} with a revision '{}'. {}", name_,
                settings_.endpoint, revision_, kGgufAdvice);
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
  Names gguf_parts_;
  std::optional<hub::GgufPreview> preview_;
};

ModelSource::ModelSource(const std::string& model, const HubOptions& options) {
  const auto [place, wanted] =
      is_listed(hub::expand_home(model)) ? std::pair(model, std::string()) : split_choice(model);
  open(place, wanted, options);
}

void ModelSource::open(const std::string& place, const std::string& wanted,
                       const HubOptions& options) {
  folder_ = hub::expand_home(place);
  std::error_code error;
  const fs::file_status status = fs::status(folder_, error);
  if (fs::is_directory(status)) {
    if (wanted.empty()) return;
    const Names files = gguf::files_under(folder_);
    const std::optional<std::string> name = gguf::choose_model(files, wanted, place);
    if (!name) gguf::throw_no_such_model(files, wanted, place);
    folder_ /= *name;
  } else if (gguf::is_gguf(folder_)) {
    const fs::path first = gguf::part_names(folder_.string()).front();
    if (!is_listed(first)) throw Error("{} is missing: the model starts there", first.string());
    folder_ = first;
  } else if (fs::exists(status)) {
    throw Error(
        "{} is a file, but not GGUF. Name the folder that holds config.json and the weights",
        place);
  } else if (place.ends_with(".gguf") && wanted.empty()) {
    throw Error("cannot open {}: {}", place, error.message());
  } else if (is_hub_name(place)) {
    repository_ = std::make_unique<Repository>(place, wanted, options);
    folder_ = repository_->folder();
  } else {
    throw Error("cannot open the folder '{}' ({}), and it is not a Hub name such as owner/model",
                place, error.message());
  }
}

// A folder with no other weights stands for its GGUF model, even if a config.json came with that.
void ModelSource::choose_local_gguf() {
  const Names files = gguf::files_under(folder_);
  const auto is_other_weights = [](const std::string& name) {
    return name.ends_with(".safetensors") || name.ends_with(".bin");
  };
  if (std::ranges::any_of(files, is_other_weights)) return;
  if (const auto name = gguf::choose_model(files, "", folder_.string())) folder_ /= *name;
}

ModelSource::ModelSource(ModelSource&&) noexcept = default;
ModelSource::~ModelSource() = default;

fs::path ModelSource::fetch_config() {
  if (!repository_) {
    choose_local_gguf();
    return folder_;
  }
  if (repository_->is_gguf()) return repository_->fetch_gguf(/*is_model=*/true);
  Names companions = {"generation_config.json", kModules, "preprocessor_config.json",
                      "processor_config.json"};
  companions.insert(companions.end(), kFormatFiles.begin(), kFormatFiles.end());
  companions.insert(companions.end(), quantized::kAscendDescriptions.begin(),
                    quantized::kAscendDescriptions.end());
  repository_->fetch_group({kConfig}, companions, kGgufAdvice);
  repository_->fetch_module_settings();
  return folder_;
}

fs::path ModelSource::preview() {
  return repository_ && repository_->is_gguf() ? repository_->preview_gguf() : fetch_config();
}

fs::path ModelSource::fetch_tokenizer() {
  if (!repository_) {
    if (!is_listed(folder_ / kTokenizer) && !is_listed(folder_ / kSentencePiece)) {
      choose_local_gguf();
    }
    return folder_;
  }
  if (repository_->is_gguf()) return repository_->fetch_gguf(/*is_model=*/false);
  repository_->fetch_group(
      {kTokenizer, kSentencePiece},
      {kConfig, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
       "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja"},
      "Nor has it a tokenizer.model: use --tokenizer to name a model that has either");
  return folder_;
}

fs::path ModelSource::fetch_adapter() {
  if (repository_ ? repository_->is_gguf() : gguf::is_gguf(folder_)) {
    throw Error("GGUF adapters are not supported: use the adapter's PEFT folder");
  }
  if (!repository_) return folder_;
  repository_->fetch_group({kAdapterFiles.begin(), kAdapterFiles.end()}, {kAdapterConfig},
                           "Only LoRA adapters in the PEFT format are supported");
  return folder_;
}

fs::path ModelSource::fetch_weights() {
  if (!repository_ || repository_->is_gguf()) return fetch_config();
  repository_->fetch_weights();
  return folder_;
}

}  // namespace tokenmill
