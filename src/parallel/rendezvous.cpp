#include "parallel/rendezvous.h"

#include <fmt/format.h>
#include <poll.h>

#include <list>
#include <map>
#include <set>

#include "base/json.h"
#include "base/log.h"

namespace tokenmill::parallel {
namespace {

constexpr std::chrono::milliseconds kLookInterval{200};
// More connections that have yet to apply push the oldest out, so strays cannot fill the room.
constexpr size_t kMostStrangers = 64;

class Lobby {
 public:
  Lobby(const Layout& layout, const Credentials& credentials)
      : layout_(layout), credentials_(credentials) {}

  bool is_full() const {
    return std::ssize(members_) == layout_.ranks() - layout_.ranks_of(0).count;
  }

  void wait_for_news(const Descriptor& listener) const {
    std::vector<pollfd> watched = {{listener.get(), POLLIN, 0}};
    for (const Stranger& stranger : strangers_)
      watched.push_back({stranger.channel.socket().get(), POLLIN, 0});
    poll(watched.data(), watched.size(), kLookInterval.count());
  }

  void greet(Descriptor socket) {
    if (strangers_.size() == kMostStrangers) strangers_.pop_front();
    strangers_.push_back({Channel(std::move(socket)), Challenger(credentials_.secret)});
    strangers_.back().channel.send(strangers_.back().challenger.challenge());
  }

  void hear_all() {
    std::erase_if(members_, [this](auto& entry) { return has_left(entry.first); });
    strangers_.remove_if([this](Stranger& stranger) { return hear(stranger); });
  }

  std::set<int> missing_hosts() const {
    std::set<int> hosts;
    for (int rank = layout_.ranks_of(0).end(); rank < layout_.ranks(); ++rank) {
      if (!members_.contains(rank)) hosts.insert(layout_.host_of(rank));
    }
    return hosts;
  }

  void tell_members(const Json& message) const {
    for (const auto& [rank, channel] : members_) channel.send(message);
  }

  std::vector<Channel> take_members() {
    std::vector<Channel> channels;
    channels.reserve(members_.size());
    for (auto& [rank, channel] : members_) channels.push_back(std::move(channel));
    return channels;
  }

 private:
  struct Stranger {
    Channel channel;
    Challenger challenger;
  };

  bool has_left(int rank) {
    try {
      members_.at(rank).take_if_arrived();
      return false;
    } catch (const ChannelClosed&) {
      log::warning("Before all hosts had joined, {} left", layout_.name_of(rank));
      return true;
    }
  }

  // Returns whether it is a stranger no longer.
  bool hear(Stranger& stranger) {
    Application application;
    try {
      const std::optional<Json> message = stranger.channel.take_if_arrived();
      if (!message) return false;
      application = stranger.challenger.read(*message);
    } catch (const Error& error) {
      turn_away(stranger, error.what());
      return true;
    }
    // It knows the secret, so the operator has made a mistake that waiting will not mend.
    if (const auto difference = compare_terms(credentials_.terms, application)) {
      stranger.channel.send(Challenger::refusal(*difference));
      throw Error("{}", *difference);
    }
    const auto& [host, rank, terms] = application;
    if (host <= 0 || host >= layout_.hosts() || !layout_.ranks_of(host).contains(rank)) {
      turn_away(stranger, fmt::format("host {} has no rank {}", host, rank));
    } else if (members_.contains(rank)) {
      turn_away(stranger, fmt::format("another host has joined as host {} already", host));
    } else {
      stranger.channel.send(stranger.challenger.admission());
      members_.emplace(rank, std::move(stranger.channel));
      if (!missing_hosts().contains(host)) log::info("Host {} has joined", host);
    }
    return true;
  }

  static void turn_away(const Stranger& stranger, const std::string& reason) {
    log::warning("Turned away {}: {}", other_end(stranger.channel.socket()).text(), reason);
    stranger.channel.send(Challenger::refusal(reason));
  }

  const Layout& layout_;
  const Credentials& credentials_;
  std::list<Stranger> strangers_;
  std::map<int, Channel> members_;  // By rank.
};

Json await_host_0(Channel& channel, Clock::time_point deadline) {
  std::optional<Json> message = channel.await(deadline);
  if (!message) throw Error("not all hosts joined within --distributed-join-timeout");
  return std::move(*message);
}

}  // namespace

std::vector<Channel> admit_hosts(Descriptor listener, const Layout& layout,
                                 const Credentials& credentials, Clock::time_point deadline,
                                 const std::function<void()>& check_launcher) {
  Lobby lobby(layout, credentials);
  log::info("Waiting at {} for hosts: {}", own_end(listener).text(),
            fmt::join(lobby.missing_hosts(), ", "));
  try {
    while (!lobby.is_full()) {
      if (Clock::now() >= deadline) {
        throw Error("these hosts did not join within --distributed-join-timeout: {}",
                    fmt::join(lobby.missing_hosts(), ", "));
      }
      if (check_launcher) check_launcher();
      lobby.wait_for_news(listener);
      if (Descriptor socket = accept_from(listener)) lobby.greet(std::move(socket));
      lobby.hear_all();
    }
  } catch (const Error& error) {
    lobby.tell_members(Challenger::refusal(error.what()));
    throw;
  }
  listener = {};
  lobby.tell_members({{"all_joined", true}});
  return lobby.take_members();
}

std::vector<Channel> join_host_0(const Endpoint& master, const Layout& layout, int host,
                                 const Credentials& credentials, Clock::time_point deadline) {
  log::info("Joining host 0 at {}", master.text());
  std::vector<Channel> channels;
  const Range ranks = layout.ranks_of(host);
  for (int rank = ranks.first; rank < ranks.end(); ++rank) {
    Channel& channel = channels.emplace_back(connect_to(master, deadline));
    try {
      Applicant applicant(credentials.secret);
      channel.send(
          applicant.apply(await_host_0(channel, deadline), {host, rank, credentials.terms}));
      applicant.check_answer(await_host_0(channel, deadline));
      if (rank + 1 < ranks.end()) continue;
      for (Channel& each : channels) {
        const Json verdict = await_host_0(each, deadline);
        if (!verdict.contains("all_joined")) applicant.check_answer(verdict);
      }
    } catch (const Error& error) {
      throw Error("cannot join host 0 at {}: {}", master.text(), error.what());
    }
  }
  return channels;
}

}  // namespace tokenmill::parallel
