#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "server/http/message.h"

namespace tokenmill::http {

// One request and the way back to its client. Answer with respond(), or with open_events(), any
// number of send() and close_events(). Any thread may call, no call waits, and calls made after
// the client has gone do nothing. Dropping an exchange unanswered gives a 500.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual Request& request() = 0;

  // Adds a header to the answer, whichever it turns out to be.
  virtual void add_header(std::string name, std::string value) = 0;

  virtual void respond(Response response) = 0;

  // Sends the head of a stream of server-sent events. Silences are filled with comments.
  virtual void open_events() = 0;
  virtual void send(std::string bytes) = 0;
  virtual void close_events() = 0;

  // Bytes given to send() that the network has not taken yet. Senders hold back when it grows.
  virtual size_t unsent_bytes() const = 0;

  virtual bool connected() const = 0;

  // `notice` runs on the I/O thread if the client goes, or has gone, before the answer is complete.
  virtual void on_disconnect(std::function<void()> notice) = 0;
};

// Runs on the I/O thread, so it hands anything slow to another.
using Handler = std::function<void(const std::shared_ptr<Exchange>&)>;

}  // namespace tokenmill::http
