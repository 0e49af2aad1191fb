#include "cli/completion/completion.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <system_error>

#include "checkpoint/hub/settings.h"
#include "cli/commands.h"
#include "engine/options/command_line.h"

namespace tokenmill {
namespace {

constexpr std::string_view kUsage = R"usage(Usage: tokenmill completion bash|zsh|fish

Prints the script that completes commands, flags, values and downloaded models. To load it:

  bash  eval "$(tokenmill completion bash)"   in ~/.bashrc
  zsh   eval "$(tokenmill completion zsh)"    in ~/.zshrc, after compinit
  fish  tokenmill completion fish | source    in ~/.config/fish/config.fish
)usage";

struct Script {
  std::string_view shell;
  std::string_view text;
};

constexpr std::array kScripts = {
#include "completion_scripts.inc"
};

// The cache names the folder of org/name models--org--name.
std::set<std::string> downloaded_models() {
  constexpr std::string_view kPrefix = "models--";
  std::set<std::string> names;
  std::error_code missing;
  for (const auto& entry :
       std::filesystem::directory_iterator(hub::read_settings({}).cache, missing)) {
    std::string name = entry.path().filename();
    if (!name.starts_with(kPrefix)) continue;
    name.erase(0, kPrefix.size());
    if (const size_t slash = name.find("--"); slash != name.npos) name.erase(slash, 1)[slash] = '/';
    names.insert(name);
  }
  return names;
}

}  // namespace

int print_completion_script(std::span<const std::string> arguments) {
  if (const auto topic = options::help_topic(arguments)) {
    if (topic != kCompleteTopic) fmt::print("{}", kUsage);
    return 0;
  }
  const std::string shell = arguments.size() == 1 ? arguments.front() : "";
  const auto* script = std::ranges::find(kScripts, shell, &Script::shell);
  if (script == kScripts.end()) throw UsageError("completion needs a shell: bash, zsh or fish");
  fmt::print("{}", script->text);
  return 0;
}

void print_candidates(const options::Completion& completion, std::string_view typed) {
  for (const auto& [word, description] : completion.candidates) {
    fmt::print("{}{}{}\n", word, description.empty() ? "" : "\t", description);
  }
  if (completion.takes_files) fmt::print(":files\n");
  if (!completion.takes_models) return;
  const std::string lead(typed.starts_with('-') ? typed.substr(0, typed.find('=') + 1) : "");
  for (const std::string& name : downloaded_models()) {
    if ((lead + name).starts_with(typed)) fmt::print("{}{}\n", lead, name);
  }
}

}  // namespace tokenmill
