#include "checkpoint/hub/gguf_lookup.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/log.h"
#include "checkpoint/gguf/file_names.h"

namespace tokenmill::hub {
namespace {

std::optional<GgufLocation> find_in_cache(const GgufRequest& request, const Cache& cache) {
  const std::optional<std::string> commit =
      is_commit(request.revision) ? request.revision : cache.commit_of(request.revision);
  if (!commit) return std::nullopt;
  const std::optional<std::string> name = gguf::choose_model(
      gguf::files_under(cache.snapshot(*commit)), request.wanted, request.repository);
  const auto is_cached = [&](const std::string& part) { return cache.has(*commit, part); };
  if (!name || !std::ranges::all_of(gguf::part_names(*name), is_cached)) return std::nullopt;
  return GgufLocation{*commit, *name};
}

// A Hub that does not answer at once counts as having nothing newer.
bool is_current(const GgufLocation& cached, const GgufRequest& request, HubClient& client) {
  if (is_commit(request.revision)) return true;
  try {
    const std::string commit = client.find_commit(request.revision, cached.name, Patience::brief);
    if (!commit.empty()) return commit == cached.commit;
    throw Error("the server has no {}", cached.name);
  } catch (const Error& error) {
    log::warning("Using the cached {} without checking for updates: {}", request.repository,
                 error.what());
    return true;
  }
}

GgufLocation try_usual_names(const GgufRequest& request, const Settings& settings,
                             HubClient& client, const std::optional<GgufLocation>& cached) {
  std::vector<std::string> names = gguf::usual_names(request.repository, request.wanted);
  if (cached) names.insert(names.begin(), cached->name);
  for (const std::string& name : names) {
    const std::string commit = client.find_commit(request.revision, name, Patience::full);
    if (!commit.empty() && client.look_up(commit, name, Patience::full).exists) {
      return {commit, name};
    }
  }
  throw Error(
      "{0} does not list the files of {1}, and has none named {2}. Give the file's name, as in "
      "{1}:NAME.gguf",
      settings.endpoint, request.repository, fmt::join(names, " or "));
}

}  // namespace

GgufLocation locate_gguf(const GgufRequest& request, const Settings& settings, const Cache& cache,
                         HubClient& client) {
  const std::optional<GgufLocation> cached = find_in_cache(request, cache);
  if (cached && (settings.offline || is_current(*cached, request, client))) return *cached;
  if (settings.offline) {
    throw Error("{} of {} is not in the cache at {}, and HF_HUB_OFFLINE forbids downloads",
                request.wanted, request.repository, settings.cache.string());
  }
  const std::optional<Listing> listing = client.list_files(request.revision);
  if (!listing) return try_usual_names(request, settings, client, cached);
  const auto name = gguf::choose_model(listing->files, request.wanted, request.repository);
  if (!name) gguf::throw_no_such_model(listing->files, request.wanted, request.repository);
  return {listing->commit, *name};
}

}  // namespace tokenmill::hub
