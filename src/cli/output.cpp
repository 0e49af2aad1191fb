#include "cli/output.h"

#include <unistd.h>

#include <fstream>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

std::string format_count(double count) {
  return fmt::format("{:.{}f}", count, count < 100 && count != static_cast<int>(count) ? 2 : 0);
}

// vLLM leaves the last line of a result file open.
bool ends_in_mid_line(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return file.seekg(-1, std::ios::end) && file.get() != '\n';
}

}  // namespace

std::optional<Progress> start_progress(const std::string& name, size_t total, bool wanted) {
  if (!wanted || total == 0) return std::nullopt;
  return std::make_optional<Progress>(name, total, 0, format_count, isatty(STDERR_FILENO) == 1);
}

void require_writable(const fs::path& path) {
  if (path.empty()) return;
  const fs::path folder = fs::absolute(path).parent_path();
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (failure) throw Error("cannot make the folder {}: {}", folder.string(), failure.message());
  if (fs::is_directory(path)) throw Error("cannot write {}: it is a folder", path.string());
  if (access((fs::exists(path) ? path : folder).c_str(), W_OK) != 0) {
    throw Error("cannot write {}: {}", path.string(), errno_message());
  }
}

ResultFile::ResultFile(fs::path path) : path_(std::move(path)) { require_writable(path_); }

void ResultFile::write(const Json& result) const { save(dump_json(result), std::ios::trunc); }

void ResultFile::append_line(const Json& result) const {
  save((ends_in_mid_line(path_) ? "\n" : "") + dump_json(result), std::ios::app);
}

void ResultFile::save(const std::string& text, std::ios::openmode mode) const {
  if (path_.empty()) return;
  std::ofstream file(path_, mode);
  if (!(file << text << '\n' << std::flush)) {
    throw Error("cannot write {}: {}", path_.string(), errno_message());
  }
  log::info("Saved the results in {}", path_.string());
}

}  // namespace tokenmill
