#pragma once

#include <functional>
#include <vector>

#include "parallel/channel.h"
#include "parallel/handshake.h"
#include "parallel/layout.h"
#include "parallel/sockets.h"

// How the ranks of other hosts each get a channel to rank 0. Everything here throws Error.
namespace tokenmill::parallel {

// On host 0. Returns the channels in order of rank, once all have joined, and stops listening.
// A connection that is not a host's is dropped, and a host that leaves may come again.
// `check_launcher` is called now and then, and may throw to end the wait.
std::vector<Channel> admit_hosts(Descriptor listener, const Layout& layout,
                                 const Credentials& credentials, Clock::time_point deadline,
                                 const std::function<void()>& check_launcher);

// On another host. Returns a channel for each of its ranks, once all hosts have joined.
std::vector<Channel> join_host_0(const Endpoint& master, const Layout& layout, int host,
                                 const Credentials& credentials, Clock::time_point deadline);

}  // namespace tokenmill::parallel
