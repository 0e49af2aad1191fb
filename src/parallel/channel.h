#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/json_fwd.h"
#include "parallel/descriptor.h"

namespace tokenmill::parallel {

using Clock = std::chrono::steady_clock;

// The other end has gone, or has sent what is not a message.
class ChannelClosed : public Error {
 public:
  using Error::Error;
};

// Carries small JSON objects over a socket, one on each line.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}
  // For a child process.
  static std::pair<Channel, Channel> pair();

  const Descriptor& socket() const { return socket_; }

  // Returns false if the other end has gone, or has long stopped reading.
  bool send(const Json& message) const;

  // These throw ChannelClosed. They read nothing past the message, so the socket may then be
  // handed to another process.
  std::optional<Json> take_if_arrived();
  // Nothing if the deadline comes first.
  std::optional<Json> await(Clock::time_point deadline);

 private:
  Descriptor socket_;
  std::string line_;
};

// Milliseconds, for poll().
int time_until(Clock::time_point deadline);

}  // namespace tokenmill::parallel
