#include "checkpoint/gguf/file_names.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/strings.h"

namespace tokenmill::gguf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kSeparators = "-._/";

struct Split {
  std::string_view stem;
  int parts = 0;
};

std::optional<Split> split_of(std::string_view name) {
  constexpr size_t kSuffixSize = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() <= kSuffixSize || !name.ends_with(kExtension)) return std::nullopt;
  const std::string_view suffix = name.substr(name.size() - kSuffixSize);
  const int part = parse_number<int>(suffix.substr(1, 5)).value_or(0);
  const int parts = parse_number<int>(suffix.substr(10, 5)).value_or(0);
  if (suffix[0] != '-' || suffix.substr(6, 4) != "-of-" || part < 1 || part > parts) {
    return std::nullopt;
  }
  return Split{name.substr(0, name.size() - kSuffixSize), parts};
}

// Without the extension or the number of a part.
std::string stem_of(std::string_view name) {
  const std::optional<Split> split = split_of(name);
  return ascii_lower(split ? split->stem : name.substr(0, name.size() - kExtension.size()));
}

bool ends_with_word(std::string_view text, std::string_view word) {
  if (!text.ends_with(word)) return false;
  return text.size() == word.size() ||
         kSeparators.find(text[text.size() - word.size() - 1]) != std::string_view::npos;
}

template <class Test>
void drop_unless_all(std::vector<std::string>& names, const Test& is_dropped) {
  if (!std::ranges::all_of(names, is_dropped)) std::erase_if(names, is_dropped);
}

}  // namespace

std::vector<std::string> part_names(const std::string& name) {
  const std::optional<Split> split = split_of(name);
  if (!split) return {name};
  std::vector<std::string> names;
  for (int part = 1; part <= split->parts; ++part) {
    names.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", split->stem, part, split->parts));
  }
  return names;
}

std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    std::error_code ignored;
    if (!entry->is_directory(ignored)) files.push_back(entry->path().lexically_relative(folder));
  }
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> models_among(const std::vector<std::string>& files) {
  std::vector<std::string> models;
  for (const std::string& file : files) {
    const std::string name = ascii_lower(fs::path(file).filename().string());
    // Image towers and calibration data are GGUF files too.
    const bool is_other = name.starts_with('.') || name.find("mmproj") != std::string::npos ||
                          name.starts_with("imatrix") || name.ends_with("imatrix.gguf");
    if (file.ends_with(kExtension) && !is_other && part_names(file).front() == file) {
      models.push_back(file);
    }
  }
  return models;
}

std::optional<std::string> choose_model(const std::vector<std::string>& files,
                                        std::string_view wanted, std::string_view place) {
  if (wanted.ends_with(kExtension)) {
    const std::string first = part_names(std::string(wanted)).front();
    return std::ranges::count(files, first) > 0 ? std::optional(first) : std::nullopt;
  }
  const std::string word = ascii_lower(wanted);
  std::vector<std::string> found = models_among(files);
  std::erase_if(found, [&](const std::string& name) {
    return !word.empty() && !ends_with_word(stem_of(name), word);
  });
  // Some publish a file both whole and split, or a variant UD-Q4_K_M beside Q4_K_M.
  const std::vector<std::string> matches = found;
  std::erase_if(found, [&](const std::string& name) {
    return split_of(name) && std::ranges::any_of(matches, [&](const std::string& other) {
             return !split_of(other) && stem_of(other) == stem_of(name);
           });
  });
  drop_unless_all(
      found, [&](const std::string& name) { return ends_with_word(stem_of(name), "ud-" + word); });
  if (found.size() > 1) {
    throw Error("{0} has several GGUF models: {1}. Name one, as in {0}:{2}", place,
                fmt::join(found, ", "), found.front());
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void throw_no_such_model(const std::vector<std::string>& files, std::string_view wanted,
                         std::string_view place) {
  const std::vector<std::string> models = models_among(files);
  if (models.empty()) throw Error("{} has no GGUF files, so it has no {}", place, wanted);
  throw Error("{} has no GGUF file for {}. It has {}", place, wanted, fmt::join(models, ", "));
}

std::vector<std::string> usual_names(std::string_view repository, std::string_view wanted) {
  if (wanted.ends_with(kExtension)) return {part_names(std::string(wanted)).front()};
  std::string_view model = repository.substr(repository.find('/') + 1);
  // "Model-GGUF", or "Model-Q4_K_M-GGUF" for a repository of one file.
  for (const std::string& word : {std::string("gguf"), ascii_lower(wanted)}) {
    if (model.size() > word.size() && ends_with_word(ascii_lower(model), word)) {
      model.remove_suffix(word.size() + 1);
    }
  }
  std::vector<std::string> names;
  for (const std::string& stem : {std::string(model), ascii_lower(model)}) {
    for (const std::string& type : {ascii_upper(wanted), ascii_lower(wanted)}) {
      for (const char separator : {'-', '.'}) {
        const std::string name = fmt::format("{}{}{}.gguf", stem, separator, type);
        if (std::ranges::count(names, name) == 0) names.push_back(name);
      }
    }
  }
  return names;
}

}  // namespace tokenmill::gguf
