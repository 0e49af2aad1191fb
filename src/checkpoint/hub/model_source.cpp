#include "checkpoint/hub/model_source.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "checkpoint/gguf/file.h"
#include "checkpoint/gguf/file_names.h"
#include "checkpoint/hub/repository.h"
#include "checkpoint/hub/settings.h"
#include "checkpoint/weight_files.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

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
    const std::vector<std::string> files = gguf::files_under(folder_);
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
    repository_ = std::make_unique<hub::Repository>(place, wanted, options);
  } else {
    throw Error("cannot open the folder '{}' ({}), and it is not a Hub name such as owner/model",
                place, error.message());
  }
}

// A folder with no other weights stands for its GGUF model, even if a config.json came with that.
void ModelSource::choose_local_gguf() {
  const std::vector<std::string> files = gguf::files_under(folder_);
  const auto is_other_weights = [](const std::string& name) {
    return name.ends_with(".safetensors") || name.ends_with(".bin");
  };
  if (std::ranges::any_of(files, is_other_weights)) return;
  if (const auto name = gguf::choose_model(files, "", folder_.string())) folder_ /= *name;
}

ModelSource::ModelSource(ModelSource&&) noexcept = default;
ModelSource::~ModelSource() = default;

fs::path ModelSource::fetch_config() {
  if (repository_) return repository_->fetch_config();
  choose_local_gguf();
  return folder_;
}

fs::path ModelSource::preview() { return repository_ ? repository_->preview() : fetch_config(); }

fs::path ModelSource::fetch_tokenizer() {
  if (repository_) return repository_->fetch_tokenizer();
  if (!is_listed(folder_ / "tokenizer.json") && !is_listed(folder_ / "tokenizer.model")) {
    choose_local_gguf();
  }
  return folder_;
}

fs::path ModelSource::fetch_weights() {
  return repository_ ? repository_->fetch_weights() : fetch_config();
}

fs::path ModelSource::fetch_adapter() {
  if (repository_ ? repository_->is_gguf() : gguf::is_gguf(folder_)) {
    throw Error("GGUF adapters are not supported: use the adapter's PEFT folder");
  }
  return repository_ ? repository_->fetch_adapter() : folder_;
}

}  // namespace tokenmill
