#include "server/server.h"

#include <gmock/gmock.h>

#include <latch>

#include "frontend/fake_service.h"
#include "server/raw_client.h"

namespace tokenmill {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

std::string completion(bool stream) {
  const std::string body = fmt::format(R"({{"prompt": [10], "stream": {}}})", stream);
  return fmt::format(
      "POST /v1/completions HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: "
      "{}\r\n\r\n{}",
      body.size(), body);
}

TEST(Server, ADeadEngineFailsEveryRequestAndTheHealthCheck) {
  std::latch in_step(1);
  std::latch may_die(1);
  FakeService service;
  service.fake.model.on_forward = [&](const StepPlan&) {
    in_step.count_down();
    may_die.wait();
    throw std::runtime_error("out of owls");
  };
  Server server({.host = "127.0.0.1", .port = 0, .disable_access_log = true});
  server.start(service.model);
  const auto health = [&] {
    return RawClient(server.port(), "GET /health HTTP/1.0\r\n\r\n").read();
  };

  RawClient running(server.port(), completion(false));
  in_step.wait();
  RawClient queued(server.port(), completion(true));
  EXPECT_THAT(queued.read("\r\n\r\n"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 200"));

  may_die.count_down();
  EXPECT_THAT(running.read(), AllOf(StartsWith("HTTP/1.1 500"), HasSubstr("out of owls")));
  EXPECT_THAT(queued.read(), AllOf(HasSubstr("data: {\"error\""), EndsWith("data: [DONE]\n\n")));
  EXPECT_THAT(health(), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(RawClient(server.port(), completion(true)).read(), StartsWith("HTTP/1.1 503"));
}

}  // namespace
}  // namespace tokenmill
