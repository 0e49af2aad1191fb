#include "checkpoint/hub/hub_client.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <thread>
#include <utility>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/shard_index.h"

namespace tokenmill::hub {
namespace {

using namespace std::chrono_literals;

constexpr auto kBriefTimeout = 900ms;
constexpr auto kFirstPause = 250ms;
constexpr uint64_t kLongestPauseSeconds = 60;
constexpr int kTries = 5;
constexpr int kMaxRedirects = 10;
constexpr size_t kLongestListing = size_t{32} << 20;

std::optional<uint64_t> leading_number(std::string_view text) {
  uint64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

// Empty unless the tag is safe as a file name.
std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  const auto is_safe = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  return etag.size() <= 128 && std::ranges::all_of(etag, is_safe) ? etag : "";
}

// A redirect to storage describes the file itself, while the storage has tags of its own.
void note_headers(const Response& response, RemoteFile& file) {
  const bool is_file = response.status == 200;
  if (const std::string commit = response.header("x-repo-commit"); is_commit(commit)) {
    file.commit = commit;
  }
  if (file.etag.empty()) file.etag = bare_etag(response.header("x-linked-etag"));
  if (file.etag.empty() && is_file) file.etag = bare_etag(response.header("etag"));
  if (!file.size) file.size = leading_number(response.header("x-linked-size"));
  if (!file.size && is_file) file.size = leading_number(response.header("content-length"));
}

uint64_t first_position(const Response& response) {
  if (response.status != 206) return 0;
  const std::string range = response.header("content-range");
  const auto start = leading_number(std::string_view(range).substr(range.find(' ') + 1));
  if (!start) throw PassingError("the server sent part of the file without saying which");
  return *start;
}

std::optional<Listing> read_listing(const Json& answer) {
  Listing listing{.commit = answer.at("sha").get<std::string>()};
  for (const Json& file : answer.at("siblings")) {
    const auto name = file.at("rfilename").get<std::string>();
    if (stays_inside(name)) listing.files.push_back(name);
  }
  return is_commit(listing.commit) ? std::optional(listing) : std::nullopt;
}

}  // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void Retries::wait_or_give_up(const PassingError& error, std::string_view action) {
  if (++failures_ == kTries) {
    throw Error("cannot {} after {} tries: {}", action, kTries, error.what());
  }
  const auto pause =
      std::max<std::chrono::milliseconds>(kFirstPause * (1 << (failures_ - 1)), error.retry_after);
  log::warning("Could not {}: {}. Trying again in {:g} s", action, error.what(), pause / 1.0s);
  std::this_thread::sleep_for(pause);
}

HubClient::HubClient(const Settings& settings, std::string repository)
    : settings_(settings), repository_(std::move(repository)), http_(settings) {}

std::string HubClient::find_commit(const std::string& revision, const std::string& name,
                                   Patience patience) {
  return ask(revision, name, Goal::commit, patience).commit;
}

RemoteFile HubClient::look_up(const std::string& commit, const std::string& name,
                              Patience patience) {
  RemoteFile file = ask(commit, name, Goal::file, patience);
  file.commit = commit;
  return file;
}

RemoteFile HubClient::ask(const std::string& revision, const std::string& name, Goal goal,
                          Patience patience) {
  if (patience == Patience::brief) return ask_once(revision, name, goal, kBriefTimeout);
  for (Retries retries;;) {
    try {
      return ask_once(revision, name, goal, settings_.lookup_timeout);
    } catch (const PassingError& error) {
      retries.wait_or_give_up(error,
                              fmt::format("reach {} for {}", settings_.endpoint, repository_));
    }
  }
}

RemoteFile HubClient::ask_once(const std::string& revision, const std::string& name, Goal goal,
                               std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + timeout;
  RemoteFile file{.name = name};
  std::string url = url_of(revision, name);
  for (int hops = 0; hops <= kMaxRedirects; ++hops) {
    const Response response =
        http_.head(url, std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()));
    note_headers(response, file);
    const std::string code = response.header("x-error-code");
    if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return file;
    if (response.status != 200 && response.redirect.empty()) throw_refusal(response, revision);

    const bool is_described = !file.etag.empty() && (file.size || response.status == 200);
    if (goal == Goal::commit ? !file.commit.empty() : is_described) {
      file.exists = true;
      return file;
    }
    if (response.status == 200) {
      throw Error("{} does not answer as a Hugging Face Hub does: it gave no commit or ETag for {}",
                  settings_.endpoint, name);
    }
    url = response.redirect;
  }
  throw Error("{} redirects too many times for {}", settings_.endpoint, name);
}

std::optional<Listing> HubClient::list_files(const std::string& revision) try {
  std::string url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, repository_,
                                escape_url(revision));
  const auto deadline = std::chrono::steady_clock::now() + settings_.lookup_timeout;
  for (int hops = 0; hops <= kMaxRedirects && !url.empty(); ++hops) {
    std::string body;
    const Response response =
        http_.get_before(deadline, url, [&](const Response&, std::string_view bytes) {
          body += bytes;
          if (body.size() > kLongestListing) throw Error("the list of files is too long");
        });
    if (response.status == 200) return read_listing(parse_json(body));
    url = response.redirect;
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
} catch (const Json::exception&) {
  return std::nullopt;
}

std::string HubClient::read_range(const RemoteFile& file, uint64_t offset, uint64_t size) {
  struct Enough : std::exception {};
  std::string range;
  const auto keep = [&](uint64_t position, std::string_view bytes) {
    const uint64_t next = offset + range.size();
    if (position > next) throw PassingError("the server sent the wrong part of the file");
    if (next - position < bytes.size()) range += bytes.substr(next - position, size - range.size());
    if (range.size() == size) throw Enough();
  };
  for (Retries retries;;) {
    try {
      read(file, offset + range.size(), keep);
      return range;
    } catch (const Enough&) {
      return range;
    } catch (const PassingError& error) {
      retries.wait_or_give_up(error, fmt::format("download {}", file.name));
    }
  }
}

void HubClient::read(const RemoteFile& file, uint64_t offset, const FileSink& sink) {
  // Always from the Hub's own address, because links to storage expire.
  std::string url = url_of(file.commit, file.name);
  for (int hops = 0; hops <= kMaxRedirects; ++hops) {
    std::optional<uint64_t> position;
    const Response response =
        http_.get(url, offset, [&](const Response& started, std::string_view bytes) {
          if (!position) position = first_position(started);
          sink(*position, bytes);
          *position += bytes.size();
        });
    if (response.status / 100 == 2) return;
    if (response.status == 416 && offset > 0) {
      offset = 0;
    } else if (!response.redirect.empty()) {
      url = response.redirect;
    } else if (hops > 0 && response.status == 403 && response.header("x-error-code").empty()) {
      throw PassingError("the storage server refused the link (HTTP 403)");
    } else {
      throw_refusal(response, file.commit);
    }
  }
  throw Error("{} redirects too many times for {}", settings_.endpoint, file.name);
}

std::string HubClient::url_of(const std::string& revision, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_, escape_url(revision),
                     escape_url(name, "/"));
}

void HubClient::throw_refusal(const Response& response, const std::string& revision) const {
  const std::string code = response.header("x-error-code");
  const std::string message = response.header("x-error-message").substr(0, 300);
  const std::string answer =
      fmt::format("HTTP {}{}{}", response.status, message.empty() ? "" : ": ", message);
  const char* token_advice = settings_.token.empty()
                                 ? "set HF_TOKEN or run `hf auth login`"
                                 : "check that your token belongs to an account with access";
  if (response.status >= 500 || response.status == 429 || response.status == 408) {
    const uint64_t seconds = leading_number(response.header("retry-after")).value_or(0);
    PassingError error("{}", answer);
    error.retry_after = std::chrono::seconds(std::min(seconds, kLongestPauseSeconds));
    throw std::move(error);
  }
  if (code == "GatedRepo") {
    throw Error("{0} is gated: ask for access at {1}/{0}, and {2}", repository_, settings_.endpoint,
                token_advice);
  }
  if (code == "RevisionNotFound") {
    throw Error("{} has no branch, tag or commit named '{}'", repository_, revision);
  }
  if (response.status == 401 && message.starts_with("Invalid credentials")) {
    throw Error("{} rejects the token: renew HF_TOKEN or run `hf auth login`", settings_.endpoint);
  }
  if (code == "RepoNotFound" || response.status == 401) {
    throw Error("{} is neither a local folder nor a model on {}. If it is private, {}", repository_,
                settings_.endpoint, token_advice);
  }
  throw Error("{} refuses to serve {} ({})", settings_.endpoint, repository_, answer);
}

}  // namespace tokenmill::hub
