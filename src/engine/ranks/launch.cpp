#include "engine/ranks/launch.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "engine/ranks/layout_choice.h"
#include "engine/ranks/shared_options.h"
#include "parallel/rendezvous.h"

namespace tokenmill {
namespace {

using parallel::Channel;
using parallel::Clock;

class Launch {
 public:
  Launch(const Options& options, const ModelConfig& model)
      : options_(options),
        model_(model),
        layout_(choose_layout(options.parallel)),
        deadline_(Clock::now() +
                  std::chrono::ceil<Clock::duration>(options.parallel.join_timeout)) {}

  std::unique_ptr<parallel::Group> form(size_t memory, parallel::EndListener on_end) {
    if (uses_ray(options_.parallel)) place_on_ray();
    std::vector<parallel::Seat> seats = choose_seats(options_, layout_, model_, memory);
    std::vector<Channel> joined;
    if (layout_.hosts() > 1) {
      address_ = chosen_address(options_.parallel);
      joined = options_.parallel.host_index == 0 ? admit() : join();
      if (address_.empty()) address_ = parallel::own_end(joined.front().socket()).host;
      for (parallel::Seat& seat : seats) seat.own_address = address_;
    }
    return std::make_unique<parallel::Group>(seats, std::move(joined),
                                             flags_for_child(options_, model_), std::move(on_end),
                                             std::move(ray_));
  }

 private:
  void place_on_ray() {
    ParallelOptions& parallel = options_.parallel;
    log::info("Asking Ray for room for {} ranks", layout_.ranks());
    ray_ = std::make_unique<parallel::RayCluster>(parallel.ray_python, layout_.ranks(), deadline_);
    layout_.ranks_per_host = ray_->ranks_per_host();
    parallel.ranks_per_host = fmt::to_string(fmt::join(layout_.ranks_per_host, ","));
    log::info("Ranks on each of Ray's nodes: {}", parallel.ranks_per_host);
    if (parallel.secret.empty()) parallel.secret = parallel::random_text();
  }

  std::vector<Channel> admit() {
    const parallel::Credentials own = credentials();
    if (!ray_) {
      if (own.secret.empty()) {
        log::warning("Any host that reaches this one can join: set TOKENMILL_DISTRIBUTED_SECRET");
      }
      return admit_hosts(listen_at(master_of(options_.parallel), address_), layout_, own, deadline_,
                         {});
    }
    auto listener = parallel::listen_at({address_.empty() ? ray_->own_address() : address_, 0}, "");
    const parallel::Endpoint master = own_end(listener);
    options_.parallel.master_address = master.host;
    options_.parallel.master_port = master.port;
    ray_->start_hosts(flags_for_host(options_), environment_for_host(options_));
    return admit_hosts(std::move(listener), layout_, own, deadline_,
                       [this] { ray_->check_hosts(); });
  }

  std::vector<Channel> join() const {
    return join_host_0(master_of(options_.parallel), layout_, options_.parallel.host_index,
                       credentials(), deadline_);
  }

  parallel::Credentials credentials() const {
    return {options_.parallel.secret, terms_of(options_, layout_, model_)};
  }

  Options options_;
  const ModelConfig& model_;
  parallel::Layout layout_;
  Clock::time_point deadline_;
  std::string address_;
  std::unique_ptr<parallel::RayCluster> ray_;
};

}  // namespace

std::unique_ptr<parallel::Group> form_group(const Options& options, const ModelConfig& model,
                                            size_t memory, parallel::EndListener on_end) {
  return Launch(options, model).form(memory, std::move(on_end));
}

}  // namespace tokenmill
