#include "engine/ranks/layout_choice.h"

#include <algorithm>
#include <numeric>

#include "base/log.h"
#include "base/rounding.h"
#include "base/strings.h"
#include "engine/model_choice.h"
#include "parallel/placement.h"

namespace tokenmill {
namespace {

int count_hosts(const ParallelOptions& options) {
  if (options.hosts) return *options.hosts;
  if (!options.ranks_per_host.empty()) return std::ssize(split(options.ranks_per_host, ','));
  return options.init_method.empty() ? 1 : options.pipeline_size;
}

std::vector<int> deal_ranks(const ParallelOptions& options, int hosts) {
  std::vector<int> counts;
  if (options.ranks_per_host.empty()) {
    for (const Range& ranks : deal(options.ranks(), hosts)) counts.push_back(ranks.count);
    return counts;
  }
  for (const std::string_view word : split(options.ranks_per_host, ',')) {
    counts.push_back(parse_number<uint16_t>(trim(word)).value_or(0));
  }
  if (std::ssize(counts) != hosts || std::ranges::count(counts, 0) > 0 ||
      std::accumulate(counts.begin(), counts.end(), 0) != options.ranks()) {
    throw Error("--ranks-per-host {} must be {} positive numbers that add up to the {} ranks",
                options.ranks_per_host, hosts, options.ranks());
  }
  return counts;
}

std::vector<ThreadChoice> deal_threads(const EngineOptions& options, CpuLimits limits, int ranks) {
  const std::vector<std::string_view> lists = split(options.threads_bind, '|');
  const auto as_asked = [&](std::string_view list) {
    return choose_threads(limits, options.threads, list, options.omp_num_threads);
  };
  std::vector<ThreadChoice> choices;
  if (std::ssize(lists) >= ranks) {
    for (int rank = 0; rank < ranks; ++rank) choices.push_back(as_asked(lists[rank]));
    return choices;
  }
  if (lists.size() > 1) {
    throw Error("VLLM_CPU_OMP_THREADS_BIND has {} lists of CPUs, but this host has {} ranks",
                lists.size(), ranks);
  }
  if (ThreadChoice one_list = as_asked(lists.front()); !one_list.cpus.empty()) {
    std::ranges::sort(one_list.cpus);
    limits.allowed = one_list.cpus;
  }
  const std::optional<int> asked = options.threads ? options.threads : options.omp_num_threads;
  choices.assign(ranks, {asked.value_or(std::max(1, limits.usable() / ranks))});
  // Under a quota the CPUs are shared with others, and a bound thread could not dodge them.
  const bool binds = trim(lists.front()) != "nobind" &&
                     limits.usable() == std::ssize(limits.allowed) &&
                     asked.value_or(1) * ranks <= limits.usable();
  if (!binds) return choices;
  for (int rank = 0; std::vector<int> & cpus : parallel::deal_cpus(limits.allowed, ranks)) {
    choices[rank++] = {asked.value_or(static_cast<int>(cpus.size())), std::move(cpus)};
  }
  return choices;
}

}  // namespace

parallel::Layout choose_layout(const ParallelOptions& options) {
  const int hosts = count_hosts(options);
  if (hosts > options.ranks()) {
    throw Error(
        "--nnodes {} needs a rank for each host, but --tensor-parallel-size {} and "
        "--pipeline-parallel-size {} make {}",
        hosts, options.tensor_size, options.pipeline_size, options.ranks());
  }
  if (options.host_index >= hosts) {
    throw Error("--node-rank or --distributed-rank {} needs --nnodes of at least {}, not {}",
                options.host_index, options.host_index + 1, hosts);
  }
  if (options.headless && options.host_index == 0) {
    throw Error("--headless needs a --node-rank above 0, as host 0 serves the clients");
  }
  if (options.ranks() > 1 && options.executor != "mp" && options.executor != "ray") {
    throw Error("--distributed-executor-backend {} cannot start {} ranks: use mp or ray",
                options.executor, options.ranks());
  }
  if (hosts > 1 && uses_ray(options)) {
    throw Error(
        "Ray chooses the hosts itself: drop --nnodes and --distributed-init-method, or "
        "--distributed-executor-backend ray");
  }
  if (hosts > 1 && master_of(options).port == 0) {
    throw Error("the other hosts could not find port 0: choose a --master-port");
  }
  return {options.tensor_size, options.pipeline_size, options.whole_experts,
          deal_ranks(options, hosts)};
}

bool uses_ray(const ParallelOptions& options) {
  return options.ranks() > 1 && options.executor == "ray";
}

parallel::Endpoint master_of(const ParallelOptions& options) {
  if (!options.init_method.empty()) return parallel::parse_endpoint(options.init_method);
  return {options.master_address, options.master_port};
}

std::string chosen_address(const ParallelOptions& options) {
  if (options.interface.empty()) return options.own_address;
  return parallel::address_of_interface(std::string(trim(split(options.interface, ',').front())));
}

std::vector<parallel::Seat> choose_seats(const Options& options, const parallel::Layout& layout,
                                         const ModelConfig& model, size_t memory) {
  const Range ranks = layout.ranks_of(options.parallel.host_index);
  const CpuLimits limits = read_cpu_limits(options.process.system_root);
  const std::vector<ThreadChoice> threads = deal_threads(options.engine, limits, ranks.count);
  int all_threads = 0;
  for (const ThreadChoice& choice : threads) all_threads += choice.threads;
  const bool have_own_cores = all_threads <= limits.usable();
  if (!have_own_cores && ranks.count > 1) {
    log::warning(
        "This host's {} ranks have {} threads, but only {} can run at once: they wait by sleeping, "
        "and fewer ranks would be faster",
        ranks.count, all_threads, limits.usable());
  }
  const size_t stage_bytes = sizeof(float) * choose_limits(options.engine, model).rows *
                             divide_up(model.hidden_width, layout.tensor_size);
  std::vector<parallel::Seat> seats;
  seats.reserve(threads.size());
  for (int rank = ranks.first; const ThreadChoice& choice : threads) {
    seats.push_back(
        {.layout = layout,
         .rank = rank++,
         .threads = choice,
         .has_own_cores = have_own_cores,
         .host_memory = memory,
         .stage_bytes = stage_bytes,
         .timeout = std::chrono::ceil<std::chrono::milliseconds>(options.parallel.timeout)});
  }
  return seats;
}

}  // namespace tokenmill
