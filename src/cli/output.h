#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "base/progress.h"

namespace tokenmill {

// Nothing if there is nothing to count, or it is not `wanted`.
std::optional<Progress> start_progress(const std::string& name, size_t total, bool wanted = true);

// Makes missing folders, but not the file. An empty path stands for no file. Throws Error.
void require_writable(const std::filesystem::path& path);

// Where results go. Make it before the work, so that a bad path does not cost a whole run.
class ResultFile {
 public:
  // Requires it to be writable.
  explicit ResultFile(std::filesystem::path path);

  void write(const Json& result) const;
  void append_line(const Json& result) const;

 private:
  void save(const std::string& text, std::ios::openmode mode) const;

  std::filesystem::path path_;
};

}  // namespace tokenmill
