#pragma once

#include <optional>
#include <string>

namespace tokenmill::http {

// The file of a Unix socket that this process has bound.
class SocketFile {
 public:
  // Binds `socket`, in place of a file that a killed server left behind, but of no other.
  // `mode` is its permission bits, or unset for those that the umask leaves. Throws Error.
  SocketFile(int socket, std::string path, std::optional<int> mode);

  // Does nothing if another file has taken its place. Any thread may call it, and on any copy.
  void remove() const;

 private:
  std::string path_;
  std::string identity_;
};

}  // namespace tokenmill::http
