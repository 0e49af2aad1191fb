#include "server/http/transport.h"

#include <gmock/gmock.h>

#include <future>
#include <optional>
#include <random>
#include <thread>

#include "base/error.h"
#include "server/raw_client.h"

namespace tokenmill::http {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;
using ExchangePointer = std::shared_ptr<Exchange>;

constexpr std::string_view kGet = "GET / HTTP/1.1\r\n\r\n";

void echo(const ExchangePointer& exchange) {
  exchange->respond({.body = exchange->request().path + "|" + exchange->request().body});
}

class TransportTest : public testing::Test {
 protected:
  void serve(Handler handler) { transport.emplace(listener, settings, std::move(handler)); }

  // The exchange of the one request that the test goes on to send.
  std::future<ExchangePointer> serve_by_hand() {
    auto promise = std::make_shared<std::promise<ExchangePointer>>();
    serve([promise](const ExchangePointer& exchange) { promise->set_value(exchange); });
    return promise->get_future();
  }

  std::string answer_to(std::string_view bytes) const {
    return RawClient(listener.port(), bytes).read();
  }

  TransportSettings settings{.access_log = false};
  Listener listener{{.host = "127.0.0.1"}};
  std::optional<Transport> transport;
};

TEST_F(TransportTest, APortIsHeldButRefusesClientsUntilItServes) {
  const auto take_again = [&] {
    const Listener second({.host = "127.0.0.1", .port = listener.port()});
  };
  EXPECT_THAT(take_again, ThrowsMessage<Error>(HasSubstr("already in use")));
  EXPECT_FALSE(RawClient(listener.port(), "").connected());
  serve(echo);
  EXPECT_THAT(take_again, ThrowsMessage<Error>(HasSubstr("already in use")));
  EXPECT_THAT(answer_to("GET /a%20b?c HTTP/1.0\r\n\r\n"), EndsWith("/a b|"));
  transport.reset();
  EXPECT_NO_THROW(take_again());
}

TEST_F(TransportTest, ARequestMayArriveInAnyPieces) {
  serve(echo);
  std::mt19937 random(1);
  for (int trial = 0; trial < 30; ++trial) {
    std::string_view bytes =
        "POST http://host/p HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
        "3\r\nowl\r\n5;note=1\r\n hoot\r\n0\r\n\r\n";
    RawClient client(listener.port(), "");
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, 1 + random() % 12);
      client.write(piece);
      bytes.remove_prefix(piece.size());
      std::this_thread::sleep_for(200us);
    }
    ASSERT_THAT(client.read(), EndsWith("\r\n\r\n/p|owl hoot"));
  }
}

TEST_F(TransportTest, RefusesWhatIsNotHttpOrTooLarge) {
  settings.max_header_bytes = 200;
  settings.max_body_bytes = 10;
  serve(echo);
  EXPECT_THAT(answer_to("\x16\x03\x01 hello\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(answer_to("POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n"),
              StartsWith("HTTP/1.1 400"));
  EXPECT_THAT(answer_to("GET / HTTP/1.1\r\nA: " + std::string(300, 'a')),
              StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(answer_to("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 11\r\n\r\n"),
              StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(answer_to("POST / HTTP/1.0\r\nContent-Length: 10\r\n\r\n0123456789"),
              EndsWith("|0123456789"));
}

TEST_F(TransportTest, UnfinishedBodiesShareOneLimit) {
  settings.max_body_bytes = settings.max_arriving_bytes = 10;
  settings.small_body_bytes = 5;
  serve(echo);
  const std::string part =
      "POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n123456";
  for (int round = 0; round < 2; ++round) {
    RawClient first(listener.port(), part);
    ASSERT_THAT(first.read("\r\n\r\n"), StartsWith("HTTP/1.1 100"));
    EXPECT_THAT(answer_to(part), StartsWith("HTTP/1.1 503"));
    RawClient small(listener.port(), part.substr(0, part.size() - 1));
    ASSERT_THAT(small.read("\r\n\r\n"), StartsWith("HTTP/1.1 100"));
    small.write("6789");
    EXPECT_THAT(small.read("789"), EndsWith("|123456789"));
    first.write("789");
    EXPECT_THAT(first.read("789"), EndsWith("|123456789"));
  }
}

TEST_F(TransportTest, ARequestThatStopsArrivingTimesOut) {
  settings.header_timeout = settings.stall_timeout = 500ms;
  serve(echo);
  EXPECT_EQ(answer_to(""), "");
  EXPECT_THAT(answer_to("GET / HT"), StartsWith("HTTP/1.1 408"));
  EXPECT_THAT(answer_to("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf"),
              StartsWith("HTTP/1.1 408"));
}

TEST_F(TransportTest, ABodyThatKeepsUpTheRateMayTakeLongerThanTheTimeout) {
  settings.stall_timeout = 1s;
  settings.min_body_rate = 2;
  serve(echo);
  RawClient client(listener.port(), "POST / HTTP/1.0\r\nContent-Length: 26\r\n\r\n");
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    std::this_thread::sleep_for(50ms);
    client.write({&letter, 1});
  }
  EXPECT_THAT(client.read(), EndsWith("|abcdefghijklmnopqrstuvwxyz"));
}

TEST_F(TransportTest, AnAnswerMayTakeLongerThanEveryTimeout) {
  settings.header_timeout = settings.stall_timeout = settings.keep_alive = 500ms;
  auto next = serve_by_hand();
  RawClient client(listener.port(), kGet);
  const ExchangePointer exchange = next.get();
  std::this_thread::sleep_for(700ms);
  exchange->respond({.body = "late"});
  EXPECT_THAT(client.read(), EndsWith("late"));
}

TEST_F(TransportTest, AClientThatStopsReadingIsSeenAsBehindAndThenDropped) {
  settings.stall_timeout = 300ms;
  auto next = serve_by_hand();
  const RawClient client(listener.port(), kGet);
  const ExchangePointer exchange = next.get();
  std::promise<void> gone;
  exchange->on_disconnect([&] { gone.set_value(); });
  exchange->open_events();
  exchange->send(std::string(size_t{64} << 20, 'x'));
  ASSERT_EQ(gone.get_future().wait_for(60s), std::future_status::ready);
  EXPECT_GT(exchange->unsent_bytes(), 0);
  EXPECT_FALSE(exchange->connected());
  transport.reset();
}

TEST_F(TransportTest, ANoticeAskedForAfterTheClientLeftStillComes) {
  auto next = serve_by_hand();
  {
    const RawClient client(listener.port(), kGet);
  }
  const ExchangePointer exchange = next.get();
  while (exchange->connected()) std::this_thread::yield();
  std::promise<void> gone;
  exchange->on_disconnect([&] { gone.set_value(); });
  EXPECT_EQ(gone.get_future().wait_for(60s), std::future_status::ready);
  transport.reset();
}

TEST_F(TransportTest, AHandlerThatThrowsGivesA500) {
  serve([](const ExchangePointer&) { throw std::runtime_error("a bug"); });
  EXPECT_THAT(answer_to("GET / HTTP/1.0\r\n\r\n"), StartsWith("HTTP/1.1 500"));
}

TEST_F(TransportTest, AnExchangeMayOutliveItsTransport) {
  auto next = serve_by_hand();
  RawClient client(listener.port(), kGet);
  const ExchangePointer exchange = next.get();
  transport.reset();
  exchange->respond({.body = "too late"});
  EXPECT_FALSE(exchange->connected());
  EXPECT_EQ(client.read(), "");
}

}  // namespace
}  // namespace tokenmill::http
