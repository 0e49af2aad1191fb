#include "parallel/group.h"

#include "base/json.h"

namespace tokenmill::parallel {
namespace {

constexpr std::chrono::seconds kChildGrace{2};
// A link often breaks just before the news of the cause arrives.
constexpr std::chrono::milliseconds kDiagnosisTime{500};

}  // namespace

Group::Group(const std::vector<Seat>& seats, std::vector<Channel> joined,
             const std::vector<std::string>& flags, EndListener on_end,
             std::unique_ptr<RayCluster> ray)
    : seat_(seats.front()), ray_(std::move(ray)), listener_(std::move(on_end)) {
  const Descriptor memory = SharedMemory::create();
  const auto start_child = [&](const Seat& seat, const Channel& to_rank_0) {
    std::vector<std::string> command = {own_program(), kChildCommand, seat.to_text()};
    command.insert(command.end(), flags.begin(), flags.end());
    children_.emplace_back(command, std::vector{&to_rank_0.socket(), &memory}, kChildGrace);
  };
  std::vector<Channel> own;
  if (seat_.rank == 0) {
    for (const Seat& seat : std::span(seats).subspan(1)) {
      auto [ours, theirs] = Channel::pair();
      start_child(seat, theirs);
      own.push_back(std::move(ours));
    }
    std::ranges::move(joined, std::back_inserter(own));
  } else {
    for (size_t i = 1; i < seats.size(); ++i) start_child(seats[i], Channel(std::move(joined[i])));
    own.push_back(std::move(joined.front()));
  }
  start(memory, std::move(own));
}

Group::Group(const Seat& seat, EndListener on_end) : seat_(seat), listener_(std::move(on_end)) {
  end_with_parent();
  std::vector<Channel> channels;
  channels.emplace_back(Descriptor(ChildProcess::kFirstDescriptor));
  start(Descriptor(ChildProcess::kFirstDescriptor + 1), std::move(channels));
}

Group::~Group() { supervisor_.reset(); }

void Group::start(const Descriptor& memory, std::vector<Channel> channels) {
  memory_.emplace(memory, seat_.layout, seat_.rank, seat_.stage_bytes, seat_.has_own_cores);
  std::vector<Supervisor::Peer> peers;
  peers.reserve(channels.size());
  for (int rank = seat_.rank == 0 ? 1 : 0; Channel & channel : channels) {
    peers.push_back({seat_.layout.name_of(rank++), std::move(channel)});
  }
  supervisor_.emplace(std::move(peers), seat_.timeout,
                      [this](const Ending& ending) { note_end(ending); });
}

void Group::connect() {
  const Layout& layout = seat_.layout;
  const std::vector<Network::Address> addresses = trade_addresses();
  std::vector<std::unique_ptr<Link>> links(layout.ranks());
  for (int other = 0; other < layout.ranks(); ++other) {
    if (!layout.are_linked(seat_.rank, other)) continue;
    links[other] = layout.host_of(other) == layout.host_of(seat_.rank)
                       ? memory_->link_to(other)
                       : network_->link_to(other, addresses.at(other));
  }
  const std::lock_guard lock(mutex_);
  mesh_ = std::make_unique<Mesh>(layout, seat_.rank, std::move(links),
                                 std::bind_front(&Group::diagnose, this));
  if (ending_) mesh_->interrupt();
}

// By rank: where each on another host listens for this one. Rank 0 passes the addresses round.
std::vector<Network::Address> Group::trade_addresses() {
  using Addresses = std::vector<Network::Address>;
  const Layout& layout = seat_.layout;
  if (layout.hosts() == 1) return {};
  network_.emplace(layout, seat_.rank, seat_.own_address, seat_.timeout);
  Addresses own(layout.ranks());
  for (int other = 0; other < layout.ranks(); ++other) {
    if (layout.are_linked(seat_.rank, other) &&
        layout.host_of(other) != layout.host_of(seat_.rank)) {
      own[other] = network_->address_for(other);
    }
  }
  if (seat_.rank != 0) {
    send(0, {{"addresses", own}});
    return receive(0).at("addresses").get<Addresses>();
  }
  std::vector<Addresses> by_caller(layout.ranks());
  for (int rank = 0; rank < layout.ranks(); ++rank) {
    const Addresses offered = rank == 0 ? own : receive(rank).at("addresses").get<Addresses>();
    for (int caller = 0; caller < layout.ranks(); ++caller) {
      by_caller[caller].push_back(offered.at(caller));
    }
  }
  for (int rank = 1; rank < layout.ranks(); ++rank) send(rank, {{"addresses", by_caller[rank]}});
  return by_caller.front();
}

void Group::send(int rank, const Json& message) {
  supervisor_->send(std::max(rank - 1, 0), message);
}

Json Group::receive(int rank) { return supervisor_->receive(std::max(rank - 1, 0)); }

Ending Group::fail(const std::string& reason) {
  return supervisor_->end({true, fmt::format("{}: {}", seat_.layout.name_of(seat_.rank), reason)});
}

void Group::dismiss() { supervisor_->end({.reason = "the server has stopped"}); }

void Group::on_end(EndListener listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
  if (ending_ && listener_) listener_(*ending_);
}

std::string Group::diagnose(int other, const std::string& symptom) {
  if (const auto ending = supervisor_->await_end(kDiagnosisTime)) return ending->reason;
  return fail(fmt::format("its link to {} broke: {}", seat_.layout.name_of(other), symptom)).reason;
}

void Group::note_end(const Ending& ending) {
  const std::lock_guard lock(mutex_);
  ending_ = ending;
  if (ending.is_failure) {
    for (ChildProcess& child : children_) child.kill();
    if (ray_) ray_->release();
  }
  if (listener_) listener_(ending);
  if (mesh_) mesh_->interrupt();
}

}  // namespace tokenmill::parallel
