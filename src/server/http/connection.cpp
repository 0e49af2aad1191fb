#include "server/http/connection.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/post.hpp>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "server/http/access_log.h"

namespace tokenmill::http {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::chrono::seconds kLingerTime{10};

std::string name_of_peer(const Socket& socket) {
  error_code error;
  const Protocol::endpoint peer = socket.remote_endpoint(error);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  const bool has_address =
      !error && peer.protocol().family() != AF_UNIX &&
      getnameinfo(peer.data(), peer.size(), host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) == 0;
  return has_address ? fmt::format("{}:{}", host.data(), port.data()) : "local";
}

}  // namespace

// Carries an exchange's calls over to the I/O thread.
class Connection::Remote final : public Exchange {
 public:
  Remote(Request request, std::shared_ptr<Link> link, std::shared_ptr<asio::io_context> io)
      : request_(std::move(request)), link_(std::move(link)), io_(std::move(io)) {}

  ~Remote() override {  // NOLINT(bugprone-exception-escape): only if out of memory
    if (answered_) return;
    post([](Connection& connection) {
      if (connection.state_ == State::streaming) return connection.close();
      connection.respond(error_response(500, "The server dropped the request."));
    });
  }

  Request& request() override { return request_; }

  void add_header(std::string name, std::string value) override {
    // Not posted: what the I/O thread posts to itself can be overtaken by a worker's reply.
    asio::dispatch(*io_, [link = link_, header = std::pair(std::move(name), std::move(value))] {
      link->headers.push_back(header);
    });
  }

  void respond(Response response) override {
    answered_ = true;
    post([response = std::move(response)](Connection& connection) mutable {
      connection.respond(std::move(response));
    });
  }

  void open_events() override { post(&Connection::open_events); }

  void send(std::string bytes) override {
    link_->posted_bytes += bytes.size();
    post([bytes = std::move(bytes)](Connection& connection) {
      connection.link_->posted_bytes -= bytes.size();
      connection.send(bytes);
    });
  }

  void close_events() override {
    answered_ = true;
    post(&Connection::close_events);
  }

  size_t unsent_bytes() const override { return link_->posted_bytes + link_->buffered_bytes; }

  bool connected() const override { return link_->connected; }

  void on_disconnect(std::function<void()> notice) override {
    asio::post(*io_, [link = link_, notice = std::move(notice)] {
      if (!link->connected) notice();
      if (link->connection != nullptr) link->disconnect_notice = notice;
    });
  }

 private:
  void post(std::function<void(Connection&)> action) {
    asio::post(*io_, [link = link_, action = std::move(action)] {
      if (link->connection != nullptr) action(*link->connection->shared_from_this());
    });
  }

  Request request_;
  std::shared_ptr<Link> link_;
  std::shared_ptr<asio::io_context> io_;
  std::atomic<bool> answered_ = false;
};

Connection::Connection(Socket socket, ConnectionGroup& group)
    : socket_(std::move(socket)),
      timer_(*group.io, Clock::time_point::max()),
      group_(group),
      peer_(name_of_peer(socket_)) {
  const int on = 1;
  setsockopt(socket_.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (group.settings.tls) tls_.emplace(*group.settings.tls);
}

void Connection::start() {
  group_.members.insert(shared_from_this());
  await_request(group_.settings.header_timeout);
  read();
}

void Connection::close_after_answer() {
  keep_alive_ = false;
  if (state_ != State::handling && state_ != State::streaming && state_ != State::flushing) close();
}

void Connection::close() {
  if (state_ == State::idle && tls_) end_idle_tls();
  if (std::exchange(state_, State::closed) == State::closed) return;
  error_code error;
  std::ignore = socket_.close(error);
  timer_.cancel();
  count_arriving(0);
  if (link_) link_->connected = false;
  if (const auto notice = unlink()) notice();
  group_.members.erase(shared_from_this());
}

void Connection::read() {
  socket_.async_read_some(asio::buffer(read_buffer_),
                          [this, self = shared_from_this()](error_code error, size_t size) {
                            if (error) return close();
                            const std::string_view bytes(read_buffer_.data(), size);
                            tls_ ? on_encrypted_input(bytes) : on_input(bytes);
                            if (state_ != State::closed) read();
                          });
}

bool Connection::awaits_input() const {
  return state_ == State::idle || state_ == State::head || state_ == State::body;
}

void Connection::on_encrypted_input(std::string_view bytes) {
  const bool is_last_answer = state_ == State::flushing && !keep_alive_;
  if (is_last_answer || state_ == State::lingering || state_ == State::closed) return;
  std::string text;
  switch (tls_->decrypt(bytes, text)) {
    case TlsSession::Status::open:
      if (tls_->has_output()) write();
      if (!text.empty()) on_input(text);
      return;
    case TlsSession::Status::ended:
      return close();
    case TlsSession::Status::plain_http:
      return refuse_plain_http(bytes);
    case TlsSession::Status::failed:
      return on_tls_failure();
  }
}

void Connection::refuse_plain_http(std::string_view bytes) {
  tls_.reset();
  input_ = bytes;
  parser_->feed(input_);  // for the log
  reject(error_response(400, "This port takes only TLS: use https:// in the URL."));
}

void Connection::on_tls_failure() {
  if (group_.settings.access_log) log::info("{} - TLS failed: {}", peer_, tls_->failure());
  if (state_ != State::idle) return close();
  // The alert tells the client why, and has to reach it as an answer would.
  keep_alive_ = false;
  complete_answer();
}

void Connection::on_input(std::string_view bytes) {
  if (awaits_input()) {
    input_ += bytes;
    parse();
  } else if (input_.size() < group_.settings.max_header_bytes) {
    input_ += bytes;  // the next request, sent early
  } else {
    keep_alive_ = false;  // too much to keep: the client has to send it again
  }
}

void Connection::await_request(Clock::duration patience) {
  state_ = State::idle;
  parser_.emplace(group_.settings.max_header_bytes, group_.settings.max_body_bytes);
  set_deadline(patience);
  parse();
}

void Connection::parse() {
  if (state_ == State::idle) {
    if (input_.find_first_not_of("\r\n") == std::string::npos) return input_.clear();
    state_ = State::head;
    set_deadline(group_.settings.header_timeout);
  }
  switch (parser_->feed(input_)) {
    case RequestParser::Progress::in_head:
      return;
    case RequestParser::Progress::in_body:
      return await_body();
    case RequestParser::Progress::complete:
      return dispatch();
    case RequestParser::Progress::failed:
      return reject(parser_->failure());
  }
}

void Connection::await_body() {
  count_arriving(parser_->body_bytes());
  const TransportSettings& settings = group_.settings;
  if (arriving_bytes_ > settings.small_body_bytes &&
      group_.arriving_bytes > std::max(settings.max_arriving_bytes, settings.max_body_bytes)) {
    Response refusal = error_response(503, "Too many large requests are arriving at once.");
    refusal.headers.emplace_back("Retry-After", "1");
    return reject(std::move(refusal));
  }
  if (std::exchange(state_, State::body) == State::head) {
    body_start_ = Clock::now();
    if (parser_->expects_continue()) {
      output_ += "HTTP/1.1 100 Continue\r\n\r\n";
      write();
    }
  }
  set_deadline(patience_for_body());
}

// Each byte earns time, so a body of any size gets through on a slow line, but not drop by drop.
Clock::duration Connection::patience_for_body() const {
  const TransportSettings& settings = group_.settings;
  if (settings.min_body_rate == 0) return settings.stall_timeout;
  const std::chrono::milliseconds earned(1000 * parser_->body_bytes() / settings.min_body_rate);
  const Clock::duration behind = Clock::now() - body_start_ - earned;
  return settings.stall_timeout - std::max(behind, Clock::duration::zero());
}

void Connection::count_arriving(size_t bytes) {
  group_.arriving_bytes += bytes - std::exchange(arriving_bytes_, bytes);
}

void Connection::dispatch() {
  count_arriving(0);
  state_ = State::handling;
  keep_alive_ = keep_alive_ && parser_->wants_keep_alive();
  Request request = parser_->take_request();
  const CorsPolicy& cors = group_.settings.cors;
  link_ = std::make_shared<Link>();
  link_->connection = this;
  std::optional<Response> preflight = cors.preflight(request);
  if (!preflight) link_->headers = cors.response_headers(request);
  const auto exchange = std::make_shared<Remote>(std::move(request), link_, group_.io);
  if (preflight) return exchange->respond(std::move(*preflight));
  try {
    group_.handler(exchange);
  } catch (const std::exception& error) {
    log::error("{} failed: {}", parser_->request_line(), error.what());
  }
}

void Connection::reject(Response response) {
  const Headers cors = group_.settings.cors.response_headers(parser_->take_request());
  response.headers.insert(response.headers.end(), cors.begin(), cors.end());
  count_arriving(0);
  keep_alive_ = false;
  respond(std::move(response));
}

void Connection::respond(Response response) {
  if (state_ == State::streaming) return close();  // too late for a status
  const auto& reword = group_.settings.reword_error;
  if (response.status >= 400 && reword) reword(parser_->path(), response);
  if (!response.content_type.empty()) {
    response.headers.emplace_back("Content-Type", response.content_type);
  }
  response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
  append_head(response.status, response.headers);
  if (!parser_->is_head_request()) output_ += response.body;
  complete_answer();
}

void Connection::open_events() {
  Headers headers = {{"Content-Type", "text/event-stream; charset=utf-8"},
                     {"Cache-Control", "no-cache"},
                     {"X-Accel-Buffering", "no"}};  // or nginx holds the events back
  if (parser_->is_http_1_0()) {
    keep_alive_ = false;  // it has no chunks: closing ends the stream
  } else {
    headers.emplace_back("Transfer-Encoding", "chunked");
  }
  append_head(200, headers);
  state_ = State::streaming;
  write();
}

void Connection::send(std::string_view bytes) {
  if (state_ != State::streaming || bytes.empty()) return;
  if (parser_->is_http_1_0()) {
    output_ += bytes;
  } else {
    fmt::format_to(std::back_inserter(output_), "{:x}\r\n{}\r\n", bytes.size(), bytes);
  }
  write();
}

void Connection::close_events() {
  if (!parser_->is_http_1_0()) output_ += "0\r\n\r\n";
  complete_answer();
}

void Connection::append_head(int status, const Headers& headers) {
  const auto append = [this](const Headers& list) {
    for (const auto& [name, value] : list) output_ += fmt::format("{}: {}\r\n", name, value);
  };
  output_ += fmt::format("HTTP/1.1 {} {}\r\n", status, reason_phrase(status));
  append(headers);
  if (link_) append(link_->headers);
  keep_alive_ = keep_alive_ && group_.keeps_alive;
  output_ += keep_alive_ ? "Connection: keep-alive\r\n\r\n" : "Connection: close\r\n\r\n";
  log_access(group_.settings, peer_, *parser_, status);
}

void Connection::complete_answer() {
  unlink();
  state_ = State::flushing;
  write();
}

// Cuts the exchange off, and returns its disconnect notice.
std::function<void()> Connection::unlink() {
  const std::shared_ptr<Link> link = std::exchange(link_, nullptr);
  if (!link) return nullptr;
  link->connection = nullptr;
  return std::exchange(link->disconnect_notice, nullptr);
}

void Connection::write() {
  if (link_) link_->buffered_bytes = output_.size() + in_flight_.size() - written_;
  if (!in_flight_.empty()) return;
  in_flight_ = std::exchange(output_, {});
  if (tls_) {
    std::optional<std::string> encrypted = tls_->encrypt(in_flight_);
    if (!encrypted) return close();
    in_flight_ = std::move(*encrypted);
    if (state_ == State::flushing && !keep_alive_) in_flight_ += tls_->end();
  }
  in_flight_.empty() ? on_written() : write_rest();
}

void Connection::write_rest() {
  // What is sent before a request has arrived buys it no time.
  if (!awaits_input()) set_deadline(group_.settings.stall_timeout);
  socket_.async_write_some(asio::buffer(in_flight_) + written_,
                           [this, self = shared_from_this()](error_code error, size_t size) {
                             if (error || state_ == State::closed) return close();
                             written_ += size;
                             if (written_ < in_flight_.size()) return write_rest();
                             std::string().swap(in_flight_);
                             written_ = 0;
                             write();
                           });
}

void Connection::on_written() {
  if (state_ == State::streaming) set_deadline(group_.settings.event_silence);
  if (state_ != State::flushing) return;
  if (keep_alive_) return await_request(group_.settings.keep_alive);
  linger();
}

// Closing with input unread resets the connection, and a client that is still sending would never
// see its answer. So say that we are done, and drop what comes until the client closes.
void Connection::linger() {
  state_ = State::lingering;
  error_code error;
  if (socket_.shutdown(Socket::shutdown_send, error)) return close();
  set_deadline(kLingerTime);
}

// Without the closing message, clients report a fault. It is tiny, so one try will do.
void Connection::end_idle_tls() {
  if (!in_flight_.empty()) return;
  const std::string bytes = tls_->end();
  ::send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

// A deadline moves with every token, so the timer is left to fire early and is then set again.
void Connection::set_deadline(Clock::duration from_now) {
  deadline_ = Clock::now() + from_now;
  if (deadline_ < timer_.expiry()) arm_timer();
}

void Connection::arm_timer() {
  timer_.expires_at(deadline_);
  timer_.async_wait([this, self = shared_from_this()](error_code cancelled) {
    if (cancelled || state_ == State::closed) return;
    if (Clock::now() < deadline_) return arm_timer();
    timer_.expires_at(Clock::time_point::max());
    on_deadline();
  });
}

void Connection::on_deadline() {
  if (!in_flight_.empty()) return close();  // the client has stopped reading
  switch (state_) {
    case State::head:
      return reject(error_response(408, "The headers did not arrive in time (--header-timeout)."));
    case State::body:
      return reject(error_response(
          408, "The body did not arrive in time (--transfer-timeout, --min-body-rate)."));
    case State::handling:
      return;  // an answer may take as long as it needs
    case State::streaming:
      return send(": keep-alive\n\n");
    default:
      return close();
  }
}

}  // namespace tokenmill::http
