#include "parallel/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "base/json.h"

namespace tokenmill::parallel {
namespace {

constexpr size_t kMostLineBytes = size_t{1} << 20;
constexpr int kMostDepth = 8;
constexpr int kSendPatienceMs = 1000;

bool may_try_again() { return errno == EAGAIN || errno == EINTR; }

Json parse_message(const std::string& line) {
  try {
    Json message = parse_json(line, kMostDepth);
    if (message.is_object()) return message;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused below.
  }
  throw ChannelClosed("it sent something that is not one of our messages");
}

}  // namespace

int time_until(Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
}

std::pair<Channel, Channel> Channel::pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot make a channel to a child process: {}", errno_message());
  }
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

bool Channel::send(const Json& message) const {
  const std::string line = dump_json(message) + '\n';
  for (std::string_view left = line; !left.empty();) {
    const ssize_t sent =
        ::send(socket_.get(), left.data(), left.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      left.remove_prefix(sent);
      continue;
    }
    pollfd writable{socket_.get(), POLLOUT, 0};
    if (!may_try_again() || poll(&writable, 1, kSendPatienceMs) == 0) return false;
  }
  return true;
}

std::optional<Json> Channel::take_if_arrived() {
  std::array<char, 4096> bytes{};
  while (line_.size() <= kMostLineBytes) {
    const ssize_t seen = recv(socket_.get(), bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
    if (seen < 0 && may_try_again()) return std::nullopt;
    if (seen <= 0) throw ChannelClosed("its connection closed");
    const size_t newline = std::string_view(bytes.data(), seen).find('\n');
    const size_t wanted = std::min<size_t>(newline, seen - 1) + 1;
    const ssize_t taken = recv(socket_.get(), bytes.data(), wanted, MSG_DONTWAIT);
    line_.append(bytes.data(), std::max<ssize_t>(taken, 0));
    if (line_.ends_with('\n')) return parse_message(std::exchange(line_, {}));
  }
  throw ChannelClosed("it sent a message of over {} bytes", kMostLineBytes);
}

std::optional<Json> Channel::await(Clock::time_point deadline) {
  while (true) {
    if (std::optional<Json> message = take_if_arrived()) return message;
    if (Clock::now() >= deadline) return std::nullopt;
    pollfd readable{socket_.get(), POLLIN, 0};
    poll(&readable, 1, time_until(deadline));
  }
}

}  // namespace tokenmill::parallel
