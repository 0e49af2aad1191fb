#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/gguf_preview.h"
#include "checkpoint/hub/hub_client.h"
#include "checkpoint/hub/settings.h"

namespace tokenmill::hub {

// One commit of a Hub repository, fetched into the cache as its files are needed.
class Repository {
 public:
  // `wanted` names one of its GGUF models, or is empty for its other files.
  Repository(const std::string& name, const std::string& wanted, const HubOptions& options);

  bool is_gguf() const { return !gguf_parts_.empty(); }

  // As in ModelSource.
  std::filesystem::path fetch_config();
  std::filesystem::path preview();
  std::filesystem::path fetch_tokenizer();
  std::filesystem::path fetch_weights();
  std::filesystem::path fetch_adapter();

 private:
  using Names = std::vector<std::string>;

  std::filesystem::path folder() const { return cache_.snapshot(commit_); }
  std::filesystem::path preview_gguf();
  std::filesystem::path fetch_gguf(bool is_model);
  void fetch_group(const Names& mains, const Names& companions, std::string_view advice);
  void fetch_module_settings();
  std::optional<std::string> first_cached(const std::string& commit, const Names& names) const;
  std::filesystem::path download_gguf();
  std::string fetch_first(const Names& names, std::string_view advice);
  void fetch_companions(const Names& names, bool can_do_without);
  void fetch_weights_in(const std::string& prefix, const Names& names);
  std::string pin_commit();
  std::string ask_for_commit(Patience patience);
  void rely_on_cache(const Error& error);
  void fetch_if_hub_answers(const std::string& name);
  bool fetch(const std::string& name, Patience patience = Patience::full);
  [[noreturn]] void throw_missing(std::string_view file, std::string_view advice) const;
  [[noreturn]] void throw_not_cached(std::string_view what) const;

  std::string name_;
  std::string revision_;
  Settings settings_;
  Cache cache_;
  HubClient client_;
  std::string commit_;
  bool hub_failed_ = false;
  Names gguf_parts_;
  std::optional<GgufPreview> preview_;
};

}  // namespace tokenmill::hub
