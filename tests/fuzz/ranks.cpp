// An input is tried as a command of rank 0, and as all that arrives on a joining host's socket.

#include <sys/socket.h>

#include <cstring>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/json.h"
#include "fuzz/entry_points.h"
#include "parallel/channel.h"
#include "parallel/commands.h"
#include "parallel/handshake.h"

namespace tokenmill::parallel {
namespace {

// Looks up all that the plan points to, as a back end would.
void follow_indices(const StepPlan& plan) {
  for (const SequenceSpan& span : plan.sequences) {
    std::ignore = plan.tokens.at(span.first_row);
    std::ignore = plan.tokens.at(span.first_row + span.row_count - 1);
    for (int i = 0; i < span.table_length; ++i)
      std::ignore = plan.page_tables.at(span.table_offset + i);
  }
  for (const int32_t row : plan.logit_rows) std::ignore = plan.tokens.at(row);
}

void read_command(std::string_view bytes) try {
  std::vector<int32_t> words(bytes.size() / sizeof(int32_t));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), std::span(words).size_bytes());
  const Command command = decode(words);
  if (const auto* step = std::get_if<RunStep>(&command)) follow_indices(step->plan);

  std::vector<int32_t> again;
  encode(command, again);
  // Only the padding after a folder's name may differ.
  check(
      std::holds_alternative<LoadAdapter>(command) ? again.size() == words.size() : again == words,
      "a command has one encoding");
} catch (const Error&) {
  return;
}

template <class Step>
bool is_accepted(const Step& step) try {
  step();
  return true;
} catch (const Error&) {
  return false;
}

void read_on_both_sides(const Json& message) {
  check(!is_accepted([&] { Challenger("secret").read(message); }), "no proof can be guessed");

  Applicant applicant("secret");
  is_accepted([&] { dump_json(applicant.apply(message, {})); });
  check(!is_accepted([&] { applicant.check_answer(message); }), "nor can host 0's");

  // With a true proof, the message's own fields get past it.
  Challenger challenger("secret");
  Json application = Applicant("secret").apply(challenger.challenge(), {});
  for (const char* key : {"host", "rank", "terms"}) {
    if (message.contains(key)) application[key] = message[key];
  }
  Application read;
  if (!is_accepted([&] { read = challenger.read(application); })) return;
  check(application["host"] == read.host && application["rank"] == read.rank, "nothing is rounded");
  compare_terms({{"--dtype", "auto"}}, read);
}

void read_messages(std::string_view bytes) try {
  auto [near, far] = Channel::pair();
  send(far.socket().get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  send(far.socket().get(), "\n", 1, MSG_DONTWAIT);
  while (const std::optional<Json> message = near.take_if_arrived()) read_on_both_sides(*message);
} catch (const ChannelClosed&) {
  return;
}

}  // namespace
}  // namespace tokenmill::parallel

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  tokenmill::parallel::read_command(input);
  tokenmill::parallel::read_messages(input);
  return 0;
}
