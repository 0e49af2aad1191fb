#include "parallel/seat.h"

#include "base/error.h"
#include "base/json.h"

namespace tokenmill::parallel {
namespace {

template <class AnySeat, class Visit>
void for_each_member(AnySeat& seat, const Visit& visit) {
  visit("rank", seat.rank);
  visit("tensor_size", seat.layout.tensor_size);
  visit("stages", seat.layout.stages);
  visit("whole_experts", seat.layout.whole_experts);
  visit("ranks_per_host", seat.layout.ranks_per_host);
  visit("threads", seat.threads.threads);
  visit("cpus", seat.threads.cpus);
  visit("has_own_cores", seat.has_own_cores);
  visit("host_memory", seat.host_memory);
  visit("stage_bytes", seat.stage_bytes);
  visit("own_address", seat.own_address);
}

}  // namespace

std::string Seat::to_text() const {
  Json object;
  for_each_member(*this, [&](const char* key, const auto& member) { object[key] = member; });
  object["timeout_ms"] = timeout.count();
  return dump_json(object);
}

Seat Seat::from_text(const std::string& text) {
  try {
    const Json object = parse_json(text);
    Seat seat{.timeout = std::chrono::milliseconds(object.at("timeout_ms").get<int64_t>())};
    for_each_member(seat, [&](const char* key, auto& member) { object.at(key).get_to(member); });
    return seat;
  } catch (const std::exception&) {
    throw Error("only tokenmill itself starts a rank: use --tensor-parallel-size");
  }
}

}  // namespace tokenmill::parallel
