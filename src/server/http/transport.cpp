#include "server/http/transport.h"

#include <pthread.h>
#include <sys/socket.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/post.hpp>
#include <list>
#include <thread>
#include <utility>

#include "base/log.h"
#include "server/http/connection.h"

namespace tokenmill::http {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::chrono::milliseconds kAcceptRetry{100};

Protocol protocol_of(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return {address.ss_family, 0};
}

}  // namespace

class Transport::Loop {
 public:
  Loop(const std::vector<int>& sockets, TransportSettings settings, Handler handler)
      : group_{.settings = std::move(settings), .handler = std::move(handler)} {
    for (const int socket : sockets) {
      Door& door = doors_.emplace_back(*group_.io);
      door.acceptor.assign(protocol_of(socket), socket);
      accept(door);
    }
    thread_ = std::thread([this] { run(); });
  }

  void end_keep_alive() { group_.keeps_alive = false; }

  void stop(std::chrono::milliseconds grace) {
    if (!thread_.joinable()) return;
    asio::post(*group_.io, [this] {
      for (Door& door : doors_) {
        door.acceptor.close();
        door.retry.cancel();
      }
      for (const auto& connection : open_connections()) connection->close_after_answer();
      group_.io->stop();
    });
    thread_.join();
    group_.io->restart();
    group_.io->run_for(grace);  // returns as soon as the last connection has closed
    for (const auto& connection : open_connections()) connection->close();
    group_.io->restart();
    group_.io->poll();
  }

 private:
  struct Door {
    explicit Door(asio::io_context& io) : acceptor(io), retry(io) {}

    asio::basic_socket_acceptor<Protocol, Executor> acceptor;
    Timer retry;
    bool failing = false;
  };

  void run() {
    pthread_setname_np(pthread_self(), "http");
    while (!group_.io->stopped()) {
      try {
        group_.io->run();
      } catch (const std::exception& error) {
        log::error("HTTP connection failed: {}", error.what());
      }
    }
  }

  void accept(Door& door) {
    door.acceptor.async_accept([this, &door](error_code error, Socket socket) {
      if (!door.acceptor.is_open()) return;
      if (error) return accept_later(door, error);
      door.failing = false;
      accept(door);
      std::make_shared<Connection>(std::move(socket), group_)->start();
    });
  }

  // Out of files or memory, most likely. Clients wait in the backlog meanwhile.
  void accept_later(Door& door, error_code error) {
    if (!std::exchange(door.failing, true)) {
      log::warning("Cannot accept connections for now: {}", error.message());
    }
    door.retry.expires_after(kAcceptRetry);
    door.retry.async_wait([this, &door](error_code) {
      if (door.acceptor.is_open()) accept(door);
    });
  }

  // A copy, because closing a connection takes it out of the group.
  std::vector<std::shared_ptr<Connection>> open_connections() const {
    return {group_.members.begin(), group_.members.end()};
  }

  ConnectionGroup group_;
  std::list<Door> doors_;
  std::thread thread_;
};

Transport::Transport(Listener& listener, TransportSettings settings, Handler handler)
    : loop_(std::make_unique<Loop>(listener.listen(), std::move(settings), std::move(handler))) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only if out of memory
Transport::~Transport() { stop({}); }

void Transport::end_keep_alive() { loop_->end_keep_alive(); }

void Transport::stop(std::chrono::milliseconds grace) { loop_->stop(grace); }

}  // namespace tokenmill::http
