#include "parallel/ray_cluster.h"

#include <sys/socket.h>

#include "base/json.h"

namespace tokenmill::parallel {
namespace {

#include "ray_launcher.inc"

// To stop a Ray that it has started.
constexpr std::chrono::seconds kLauncherGrace{20};

}  // namespace

RayCluster::RayCluster(const std::string& python, int ranks, Clock::time_point deadline) {
  {
    auto [ours, theirs] = Channel::pair();
    try {
      launcher_.emplace(std::vector<std::string>{python, "-c", kLauncherScript},
                        std::vector{&theirs.socket()}, kLauncherGrace);
    } catch (const Error& error) {
      throw Error("Ray needs Python (--ray-python): {}", error.what());
    }
    channel_.emplace(std::move(ours));
  }
  channel_->send({{"ranks", ranks}});
  const std::optional<Json> placed = hear(deadline);
  if (!placed)
    throw Error("Ray found no room for {} ranks within --distributed-join-timeout", ranks);
  placed->at("ranks_per_host").get_to(ranks_per_host_);
  placed->at("address").get_to(own_address_);
}

void RayCluster::start_hosts(const std::vector<std::string>& arguments,
                             const std::map<std::string, std::string>& environment) {
  channel_->send({{"program", own_program().string()},
                  {"arguments", arguments},
                  {"environment", environment}});
}

void RayCluster::check_hosts() { hear(Clock::now()); }

void RayCluster::release() { shutdown(channel_->socket().get(), SHUT_RDWR); }

std::optional<Json> RayCluster::hear(Clock::time_point deadline) {
  try {
    std::optional<Json> message = channel_->await(deadline);
    if (message && message->contains("failure")) {
      throw Error("Ray: {}", message->at("failure").get<std::string>());
    }
    return message;
  } catch (const ChannelClosed&) {
    throw Error("the Python process that talks to Ray has ended");
  }
}

}  // namespace tokenmill::parallel
