#include "engine/options/field.h"
#include "engine/options/groups.h"

namespace tokenmill::options::rows {

using enum InVllm;

// clang-format off

Rows parallel() {
  constexpr int kMostEachWay = 1024;
  return {
      works("--tensor-parallel-size -tp", integer(1, kMostEachWay), field(&ParallelOptions::tensor_size),
            "The ranks among which each layer's heads and MLP, and the vocabulary, are split."),
      works("--pipeline-parallel-size -pp", integer(1, kMostEachWay), field(&ParallelOptions::pipeline_size),
            "The stages among which the layers are split. Each has the tensor-parallel ranks."),
      works("--enable-expert-parallel -ep", boolean(), field(&ParallelOptions::whole_experts),
            "Give each tensor-parallel rank whole experts, instead of a part of every one."),
      works("--distributed-executor-backend", text(), field(&ParallelOptions::executor),
            "What starts the ranks: mp for child processes, or ray for a Ray cluster."),
      works("--ray-python TOKENMILL_RAY_PYTHON", text(), field(&ParallelOptions::ray_python),
            "The Python that has Ray. The Python package fills in its own.", none),
      works("--nnodes -n", integer(1), field(&ParallelOptions::hosts),
            "The hosts that each run this command. By default 1, or with --distributed-init-method "
            "one for each stage.", newer),
      works("--node-rank -r", integer(), field(&ParallelOptions::host_index),
            "This host's index. Host 0 serves the clients.", newer),
      works("--distributed-rank", integer(), field(&ParallelOptions::host_index),
            "The same as --node-rank.", none),
      works("--ranks-per-host", text(), field(&ParallelOptions::ranks_per_host),
            "How many ranks each host starts, such as 4,2. By default they are shared equally.", none),
      works("--headless", boolean(), field(&ParallelOptions::headless),
            "Confirms that this host serves no clients, as none but host 0 does."),
      works("--master-addr", text(), field(&ParallelOptions::master_address),
            "Where host 0 waits for the other hosts.", newer),
      works("--master-port", integer(0, 65535), field(&ParallelOptions::master_port),
            "The port at that address.", newer),
      works("--distributed-init-method", text(), field(&ParallelOptions::init_method),
            "Both of those, as tcp://HOST:PORT.", none),
      works("GLOO_SOCKET_IFNAME", text(), field(&ParallelOptions::interface),
            "The network interface for this host's traffic with the others. By default the one "
            "that reaches host 0."),
      works("VLLM_HOST_IP", text(), field(&ParallelOptions::own_address),
            "The same, as an address. GLOO_SOCKET_IFNAME wins over it."),
      works("--distributed-secret TOKENMILL_DISTRIBUTED_SECRET", {.kind = Kind::text, .secret = true},
            field(&ParallelOptions::secret), "What hosts must prove that they know, to join.", none),
      works("--distributed-timeout-seconds", seconds(0.5), field(&ParallelOptions::timeout),
            "A rank that is silent for this long fails all requests and ends the group.", none),
      works("--distributed-join-timeout", seconds(0.001), field(&ParallelOptions::join_timeout),
            "Seconds that hosts wait for each other at the start.", none),
  };
}

// clang-format on

}  // namespace tokenmill::options::rows
