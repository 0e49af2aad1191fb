#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace tokenmill::batch {

// Where the rows go: a file, standard output for "-", or a URL that takes a PUT.
// Everything here throws Error.
class Destination {
 public:
  // Checks what it can, but leaves an existing file as it is. Rows for a URL gather in a file in
  // `staging_folder`, or if that is empty in the system's temporary folder.
  Destination(const std::string& name, const std::string& staging_folder);

  void open();
  // The row is with the operating system when this returns.
  void write(std::string_view row);
  // If an upload fails, its file is kept, and the error names it.
  void close();

 private:
  void upload() const;

  std::string url_;
  std::filesystem::path path_;  // Empty for standard output.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace tokenmill::batch
