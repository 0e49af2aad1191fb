#include <gmock/gmock.h>

#include "base/json.h"
#include "checkpoint/error_of.h"
#include "parallel/handshake.h"
#include "parallel/sockets.h"

namespace tokenmill::parallel {
namespace {

using testing::HasSubstr;
using testing::Not;

const Application kApplication{1, 2, {{"--dtype", "auto"}}};

TEST(Handshake, BothSidesProveTheSecretWithoutSendingIt) {
  for (const std::string secret : {"", "open sesame"}) {
    Challenger host(secret);
    Applicant rank(secret);
    const Json application = rank.apply(host.challenge(), kApplication);
    EXPECT_EQ(host.read(application).terms, kApplication.terms);
    EXPECT_NO_THROW(rank.check_answer(host.admission()));
    EXPECT_THAT(dump_json({application, host.admission()}), Not(HasSubstr("sesame")));
  }
}

TEST(Handshake, AWrongReplayedOrReflectedProofFails) {
  Challenger host("right");
  EXPECT_THAT(
      error_of([&] { host.read(Applicant("wrong").apply(host.challenge(), kApplication)); }),
      HasSubstr("--distributed-secret"));

  Applicant rank("right");
  const Json application = rank.apply(Challenger("right").challenge(), kApplication);
  EXPECT_THROW(Challenger("right").read(application), Error);
  EXPECT_THROW(rank.check_answer(application), Error);
}

TEST(Handshake, EveryDifferenceIsNamed) {
  EXPECT_EQ(compare_terms(kApplication.terms, kApplication), std::nullopt);
  EXPECT_EQ(compare_terms({{"--dtype", "float32"}, {"--max-model-len", "9"}}, kApplication),
            "the hosts do not match: --dtype is float32 on host 0 but auto on host 1; "
            "--max-model-len is 9 on host 0 but not set on host 1");
}

TEST(Endpoint, IsReadAsPeopleTypeIt) {
  EXPECT_EQ(parse_endpoint("tcp://head:29500").text(), "head:29500");
  EXPECT_EQ(parse_endpoint(" head:1/").text(), "head:1");
  EXPECT_EQ(parse_endpoint("tcp://[::1]:2").host, "::1");
  for (const char* url :
       {"env://", "file:///tmp/x:1", "tcp://head", "tcp://:1", "tcp://head:70000"}) {
    EXPECT_THAT(error_of([&] { parse_endpoint(url); }), HasSubstr("tcp://HOST:PORT"));
  }
}

}  // namespace
}  // namespace tokenmill::parallel
