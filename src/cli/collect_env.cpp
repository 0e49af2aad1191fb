#include "cli/collect_env.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <vector>

#include "backend/cpu/instruction_sets.h"
#include "base/resources.h"
#include "base/strings.h"
#include "checkpoint/hub/settings.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "engine/kv_budget.h"
#include "engine/options/command_line.h"

namespace tokenmill {
namespace {

constexpr std::string_view kUsage =
    "Usage: tokenmill collect-env\n\n"
    "Describes this build and machine, for a bug report. It uses no network, and prints no key,\n"
    "token or URL.\n";

constexpr std::array<std::string_view, 8> kRelevantPrefixes = {
    "VLLM_", "TOKENMILL_", "HF_", "HUGGING", "OMP_", "OPENAI_", "SSL_CERT_", "LD_PRELOAD"};

// It is run when things are broken, so one fact that cannot be had must not cost the others.
// The cause is left out, as it may repeat a variable's value.
void print_row(std::string_view label, const std::function<std::string()>& find) {
  std::string text;
  try {
    text = find();
  } catch (const std::exception&) {
    text = "unknown: a setting is invalid";
  }
  fmt::print("  {:<18}{}\n", label, text.empty() ? "unknown" : text);
}

// The rest of the first line that starts with `key`, as in "key : value" or key="value".
std::string read_entry(const char* path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    line.erase(0, line.find_first_not_of(" \t:=", key.size()));
    std::erase(line, '"');
    return line;
  }
  return "";
}

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string system_root() { return variable("TOKENMILL_SYSTEM_ROOT", "/"); }

std::string describe_kernel() {
  utsname system{};
  uname(&system);
  return fmt::format("{} {} {}", system.sysname, system.release, system.machine);
}

std::string describe_libc() {
  std::array<char, 64> version{};
  confstr(_CS_GNU_LIBC_VERSION, version.data(), version.size());
  return version.data();
}

std::string describe_cpus() {
  const CpuLimits limits = read_cpu_limits(system_root());
  return fmt::format("{} usable; {} online, {} allowed, {}", limits.usable(),
                     sysconf(_SC_NPROCESSORS_ONLN), limits.allowed.size(),
                     limits.quota ? fmt::format("a quota of {:g}", *limits.quota) : "no quota");
}

std::string describe_instruction_sets() {
  std::vector<std::string_view> names;
  for (const cpu::InstructionSet& set : cpu::instruction_sets()) {
    if (set.runs_here) names.push_back(set.name);
  }
  return fmt::format("{} of {}", cpu::choose_instruction_set(variable("TOKENMILL_ISA", "")).name,
                     fmt::join(names, ", "));
}

std::string describe_memory() {
  return fmt::format("{} usable of {}", describe_bytes(usable_memory(system_root())),
                     describe_bytes(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));
}

std::string describe_open_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return fmt::format("at most {}", limit.rlim_max);
}

std::string describe_hub() {
  const hub::Settings hub = hub::read_settings({});
  return fmt::format("{}, {}", hub.offline ? "offline" : "online",
                     hub.token.empty() ? "no token" : "a token is set");
}

std::string weight_cache_folder() {
  const options::Table known = {{"", borrowed({"--weight-cache-dir"})}};
  const auto folder =
      options::Settings::from_environment(std::getenv, known).get("--weight-cache-dir");
  return folder ? std::get<std::string>(*folder) : "none";
}

// Null if no option reads this variable.
const options::Option* option_of(std::string_view name) {
  for (const options::Option* option : options::all_options()) {
    if (std::ranges::count(split(option->names, ' '), name) > 0) return option;
  }
  return nullptr;
}

// A value is shown only if it is known to be no secret. A proxy's URL may hold a password.
void print_variables() {
  std::map<std::string_view, std::string_view> shown;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    const options::Option* option = option_of(name);
    const auto starts_name = [&](std::string_view prefix) { return name.starts_with(prefix); };
    if (option != nullptr && !option->type.secret && value.find("://") == value.npos) {
      shown[name] = value;
    } else if (option != nullptr || std::ranges::any_of(kRelevantPrefixes, starts_name) ||
               name.ends_with("_proxy") || name.ends_with("_PROXY")) {
      shown[name] = value.empty() ? "" : "(not shown)";
    }
  }
  for (const auto& [name, value] : shown) fmt::print("  {}={}\n", name, value);
  if (shown.empty()) fmt::print("  none\n");
}

}  // namespace

int collect_env(std::span<const std::string> arguments) {
  if (options::help_topic(arguments)) {
    read_flags(arguments, {.usage = kUsage, .own = {{"General", borrowed({"--help"})}}});
    return 0;
  }
  if (!arguments.empty()) throw UsageError("collect-env takes no arguments");

  fmt::print("Build\n");
  print_row("tokenmill", [] { return TOKENMILL_VERSION; });
  print_row("Compiler", [] { return TOKENMILL_COMPILER; });
  print_row("OpenSSL", [] { return OpenSSL_version(OPENSSL_VERSION); });
  print_row("libcurl", [] { return curl_version_info(CURLVERSION_NOW)->version; });

  fmt::print("System\n");
  print_row("OS", [] { return read_entry("/etc/os-release", "PRETTY_NAME"); });
  print_row("Kernel", describe_kernel);
  print_row("C library", describe_libc);
  print_row("CPU", [] { return read_entry("/proc/cpuinfo", "model name"); });
  print_row("CPUs", describe_cpus);
  print_row("Instruction set", describe_instruction_sets);
  print_row("Memory", describe_memory);
  print_row("Huge pages", [] { return read_entry("/sys/kernel/mm/transparent_hugepage/enabled"); });
  print_row("Open files", describe_open_files);

  fmt::print("Models\n");
  print_row("Hugging Face", describe_hub);
  print_row("Downloads", [] { return hub::read_settings({}).cache.string(); });
  print_row("Packed weights", weight_cache_folder);

  fmt::print("Environment\n");
  print_variables();
  return 0;
}

}  // namespace tokenmill
