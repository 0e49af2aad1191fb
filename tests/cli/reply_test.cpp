#include "cli/client/reply.h"

#include <gmock/gmock.h>

namespace tokenmill {
namespace {

TEST(ReplyReader, AChunkArrivesWithTheEndOfItsLineWhereverBytesAreCut) {
  const std::string first = "data: {\"choices\": [{\"text\": \"é\"}]}\r\n";
  const std::string second = "\r\n: comment\n\ndata:{\"choices\": [{\"text\": \"!\"}]}\n";
  const std::string stream =
      first + second + "\ndata: {\"usage\": {\"completion_tokens\": 3}}\n\ndata: [DONE]\n\n";
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    ReplyReader reader(1);
    reader.feed(stream.substr(0, cut), 2);
    reader.feed(stream.substr(cut), 5);
    const Reply reply = reader.finish(200, "");
    EXPECT_EQ(reply.error, "");
    EXPECT_EQ(reply.text, "é!");
    EXPECT_EQ(reply.output_tokens, 3);
    EXPECT_EQ(reply.time_to_first_token(), cut >= first.size() ? 1 : 4);
    EXPECT_EQ(reply.latency(), cut >= first.size() + second.size() ? 1 : 4);
  }
}

}  // namespace
}  // namespace tokenmill
