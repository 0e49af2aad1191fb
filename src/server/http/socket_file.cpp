#include "server/http/socket_file.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace tokenmill::http {
namespace {

// Empty for no file. The time is there because inode numbers are used again.
std::string identity_of(const std::string& path) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) return "";
  return fmt::format("{} {} {}.{}", file.st_dev, file.st_ino, file.st_mtim.tv_sec,
                     file.st_mtim.tv_nsec);
}

// A datagram socket is refused only if nothing holds the file. A server gives EPROTOTYPE, also one
// that is still loading and does not listen yet.
int probe(const sockaddr_un& address) {
  const int client = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const int status = connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  const int outcome = status == 0 ? 0 : errno;
  close(client);
  return outcome;
}

[[noreturn]] void fail(const std::string& path, std::string_view cause) {
  throw Error("cannot listen on --uds {}: {}", path, cause);
}

void clear_the_way(const std::string& path, const sockaddr_un& address) {
  std::error_code ignored;
  if (identity_of(path).empty()) return;
  if (!std::filesystem::is_socket(path, ignored)) fail(path, "it exists and is not a socket");
  const int outcome = probe(address);
  if (outcome == EACCES) fail(path, "it is another user's socket");
  if (outcome != ECONNREFUSED) fail(path, "another server is using it");
  if (unlink(path.c_str()) != 0) fail(path, "the old socket cannot be removed: " + errno_message());
}

}  // namespace

SocketFile::SocketFile(int socket, std::string path, std::optional<int> mode)
    : path_(std::move(path)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  constexpr size_t kLongest = sizeof address.sun_path - 1;
  if (path_.size() > kLongest) fail(path_, fmt::format("it is longer than {} bytes", kLongest));
  path_.copy(address.sun_path, kLongest);
  clear_the_way(path_, address);
  if (bind(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    fail(path_, errno == ENOENT ? "its folder does not exist" : errno_message());
  }
  identity_ = identity_of(path_);
  // Nobody can connect before listen(), so the umask's mode is never in force.
  if (mode && chmod(path_.c_str(), *mode) != 0) {
    const std::string cause = errno_message();
    remove();
    fail(path_, "its mode cannot be set: " + cause);
  }
}

void SocketFile::remove() const {
  if (identity_of(path_) == identity_) unlink(path_.c_str());
}

}  // namespace tokenmill::http
