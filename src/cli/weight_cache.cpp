#include "cli/weight_cache.h"

#include <cstdlib>

#include "backend/weights/cache_folder.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "engine/kv_budget.h"
#include "engine/options/command_line.h"
#include "frontend/loading.h"

namespace tokenmill {
namespace {

constexpr std::string_view kCompileUsage =
    "Usage: tokenmill compile MODEL [OPTIONS]\n\n"
    "Downloads a model and packs its weights for this CPU, so that serve starts fast.\n"
    "It takes the options of serve; --quantization and --dtype decide what is packed.\n";

constexpr std::string_view kCacheUsage =
    "Usage: tokenmill cache list|clear [--weight-cache-dir FOLDER]\n\n"
    "Lists or removes packed weights. They are made again when needed, and running\n"
    "servers are not disturbed. Downloaded models stay.\n";

std::string read_folder(std::span<const std::string> arguments) try {
  const options::Settings settings = options::read_settings(arguments, std::getenv);
  if (settings.get("--model")) throw Error("cache takes no model: it acts on the whole folder");
  const auto folder = settings.get("--weight-cache-dir");
  if (!folder) throw Error("there is no cache folder: set --weight-cache-dir");
  return std::get<std::string>(*folder);
} catch (const Error& error) {
  throw UsageError("{}", error.what());
}

void list(const std::string& folder) {
  uint64_t total = 0;
  for (const CachedWeights& file : list_cached_weights(folder)) {
    fmt::print(
        "{:>10}  {}\n", describe_bytes(file.bytes),
        file.label.empty() ? file.path.filename().string() + " (outdated or damaged)" : file.label);
    total += file.bytes;
  }
  fmt::print("{:>10}  in {}\n", describe_bytes(total), folder);
}

}  // namespace

int compile(std::span<const std::string> arguments) {
  const std::optional<Options> options = read_model_arguments(arguments, kCompileUsage);
  if (options) pack_ahead_of_time(*options);
  return 0;
}

int manage_cache(std::span<const std::string> arguments) {
  if (options::help_topic(arguments)) {
    read_flags(arguments, {.usage = kCacheUsage,
                           .own = {{"Options", borrowed({"--config", "--weight-cache-dir"})}}});
    return 0;
  }
  if (arguments.empty() || (arguments.front() != "list" && arguments.front() != "clear")) {
    throw UsageError("cache needs an action: list or clear");
  }
  const std::string folder = read_folder(arguments.subspan(1));
  if (arguments.front() == "list") {
    list(folder);
  } else {
    fmt::print("Removed {} from {}\n", describe_bytes(shrink_cache(folder, 0)), folder);
  }
  return 0;
}

}  // namespace tokenmill
