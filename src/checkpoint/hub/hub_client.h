#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/settings.h"

namespace tokenmill::hub {

struct RemoteFile {
  std::string name;
  bool exists = false;
  std::string commit;
  std::string etag;  // Safe as a file name. On the Hub itself, a hash of the contents.
  std::optional<uint64_t> size;
};

struct Listing {
  std::string commit;
  std::vector<std::string> files;
};

// A lookup is brief when the cache could do without its answer: one try, of under a second.
enum class Patience { brief, full };

// Paces the tries of one operation.
class Retries {
 public:
  // Waits before the next try, or throws Error if there have been enough.
  void wait_or_give_up(const PassingError& error, std::string_view action);

  // For a try that got further than any before it.
  void reset() { failures_ = 0; }

 private:
  int failures_ = 0;
};

// The Hub's protocol for the files of one repository. Files are asked for by name, because some
// mirrors cannot list them.
class HubClient {
 public:
  // Gets bytes and their position in the file, which starts over if the server cannot resume.
  using FileSink = std::function<void(uint64_t position, std::string_view bytes)>;

  // `settings` must outlive this.
  HubClient(const Settings& settings, std::string repository);

  // The commit that `revision` names, found by asking about one file. Empty if a mirror lacks it.
  std::string find_commit(const std::string& revision, const std::string& name, Patience patience);

  RemoteFile look_up(const std::string& commit, const std::string& name, Patience patience);

  // Nothing if the server will not say, for whatever reason.
  std::optional<Listing> list_files(const std::string& revision);

  // Fewer than `size` bytes only where the file ends.
  std::string read_range(const RemoteFile& file, uint64_t offset, uint64_t size);

  // One try at the bytes from `offset` on. Throws PassingError if another may succeed.
  void read(const RemoteFile& file, uint64_t offset, const FileSink& sink);

 private:
  enum class Goal { commit, file };

  std::string url_of(const std::string& revision, const std::string& name) const;
  RemoteFile ask(const std::string& revision, const std::string& name, Goal goal,
                 Patience patience);
  RemoteFile ask_once(const std::string& revision, const std::string& name, Goal goal,
                      std::chrono::milliseconds timeout);
  [[noreturn]] void throw_refusal(const Response& response, const std::string& revision) const;

  const Settings& settings_;
  std::string repository_;
  HttpSession http_;
};

bool is_hex(std::string_view text, size_t digits);
inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

}  // namespace tokenmill::hub
