#include "cli/batch/destination.h"

#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "cli/client/reply.h"
#include "cli/client/transfer.h"
#include "cli/output.h"
#include "server/handlers.h"

namespace tokenmill::batch {
namespace {

namespace fs = std::filesystem;

constexpr int kUploadTries = 5;
constexpr long kUploadSeconds = 3600;

struct Attempt {
  std::string fault;  // Empty for a success.
  bool is_final = true;
};

Attempt put_file(const std::string& url, const fs::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) return {errno_message()};
  std::string answer;
  Transfer transfer({.url = url}, kUploadSeconds, [&](std::string_view bytes) { answer += bytes; });
  transfer.put(file.get(), static_cast<curl_off_t>(fs::file_size(path)));
  if (std::string fault = transfer.perform(); !fault.empty()) return {std::move(fault), false};
  const long status = transfer.status();
  if (status / 100 == 2) return {};
  return {describe_refusal(status, answer), status < 500 && status != 429};
}

}  // namespace

Destination::Destination(const std::string& name, const std::string& staging_folder) {
  if (is_url(name)) {
    url_ = name;
    const fs::path folder =
        staging_folder.empty() ? fs::temp_directory_path() : fs::path(staging_folder);
    path_ = folder / fmt::format("tokenmill-batch-{}.jsonl", random_hex_id());
  } else if (name != "-") {
    path_ = name;
  }
  require_writable(path_);
}

void Destination::open() {
  if (path_.empty()) return;
  file_.reset(std::fopen(path_.c_str(), "wb"));
  if (!file_) throw Error("cannot write {}: {}", path_.string(), errno_message());
  if (url_.empty()) return;
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  log::info("Gathering the results in {}", path_.string());
}

void Destination::write(std::string_view row) {
  std::FILE* file = file_ ? file_.get() : stdout;
  if (std::fwrite(row.data(), 1, row.size(), file) != row.size() || std::fflush(file) != 0) {
    throw Error("cannot write {}: {}", file_ ? path_.string() : "the results", errno_message());
  }
}

void Destination::close() {
  if (file_ && std::fclose(file_.release()) != 0) {
    throw Error("cannot write {}: {}", path_.string(), errno_message());
  }
  if (!url_.empty()) upload();
}

void Destination::upload() const {
  for (int tries = 1;; ++tries) {
    const Attempt attempt = put_file(url_, path_);
    if (attempt.fault.empty()) break;
    if (attempt.is_final || tries == kUploadTries) {
      throw Error("cannot upload to {}: {}. The results are in {}", without_query(url_),
                  attempt.fault, path_.string());
    }
    log::warning("Cannot upload to {}, so trying again: {}", without_query(url_), attempt.fault);
    std::this_thread::sleep_for(std::chrono::milliseconds(250 << tries));
  }
  fs::remove(path_);
}

}  // namespace tokenmill::batch
