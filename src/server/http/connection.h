#pragma once

#include <array>
#include <atomic>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>
#include <unordered_set>

#include "server/http/request_parser.h"
#include "server/http/tls_session.h"
#include "server/http/transport.h"

// Private to the transport: Asio is slow to compile.
namespace tokenmill::http {

using Clock = std::chrono::steady_clock;
using Executor = boost::asio::io_context::executor_type;
using Protocol = boost::asio::generic::stream_protocol;
using Socket = boost::asio::basic_stream_socket<Protocol, Executor>;
using Timer = boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, Executor>;

class Connection;

struct ConnectionGroup {
  // Shared with exchanges, which may outlive the transport.
  std::shared_ptr<boost::asio::io_context> io = std::make_shared<boost::asio::io_context>(1);
  TransportSettings settings;
  Handler handler;
  std::unordered_set<std::shared_ptr<Connection>> members;
  size_t arriving_bytes = 0;
  std::atomic<bool> keeps_alive = true;
};

// One client's socket; I/O thread only. A read is always pending, also while a request is being
// answered, which is how a client that goes away is noticed at once.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, ConnectionGroup& group);

  void start();
  void close_after_answer();
  void close();

 private:
  class Remote;

  enum class State { idle, head, body, handling, streaming, flushing, lingering, closed };

  // What an exchange shares with its connection.
  struct Link {
    Connection* connection = nullptr;  // null once the answer is complete or the client gone
    std::function<void()> disconnect_notice;
    Headers headers;
    std::atomic<bool> connected = true;
    std::atomic<size_t> posted_bytes = 0;    // on their way to the I/O thread
    std::atomic<size_t> buffered_bytes = 0;  // waiting for the socket
  };

  void read();
  bool awaits_input() const;
  void on_encrypted_input(std::string_view bytes);
  void refuse_plain_http(std::string_view bytes);
  void on_tls_failure();
  void on_input(std::string_view bytes);
  void await_request(Clock::duration patience);
  void parse();
  void await_body();
  Clock::duration patience_for_body() const;
  void count_arriving(size_t bytes);
  void dispatch();
  void reject(Response response);

  void respond(Response response);
  void open_events();
  void send(std::string_view bytes);
  void close_events();
  void append_head(int status, const Headers& headers);
  void complete_answer();
  std::function<void()> unlink();

  void write();
  void write_rest();
  void on_written();
  void linger();
  void end_idle_tls();

  void set_deadline(Clock::duration from_now);
  void arm_timer();
  void on_deadline();

  Socket socket_;
  Timer timer_;
  ConnectionGroup& group_;
  std::string peer_;
  std::optional<TlsSession> tls_;
  State state_ = State::idle;
  Clock::time_point deadline_;
  Clock::time_point body_start_;
  bool keep_alive_ = true;
  std::optional<RequestParser> parser_;
  std::shared_ptr<Link> link_;

  std::array<char, 8192> read_buffer_;
  std::string input_;
  size_t arriving_bytes_ = 0;  // our share of the group's
  std::string output_;         // waits for `in_flight_` to finish
  std::string in_flight_;      // being written, from `written_` on; under TLS, encrypted
  size_t written_ = 0;
};

}  // namespace tokenmill::http
