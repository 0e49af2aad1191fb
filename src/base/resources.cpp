#include "base/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"

namespace tokenmill {
namespace {

namespace fs = std::filesystem;

// Empty if the file is absent: which files exist depends on the kernel and the container.
std::string contents_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Nothing for "max" and -1, which both mean "no limit".
std::optional<int64_t> parse_amount(std::string_view text) {
  const auto amount = parse_number<int64_t>(trim(text));
  return amount >= 0 ? amount : std::nullopt;
}

// The number after `key` in a file of "key number [unit]" lines.
std::optional<int64_t> amount_for(std::string_view key, std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    if (split(line, ' ').front() != key) continue;
    return parse_amount(split(trim(line.substr(key.size())), ' ').front());
  }
  return std::nullopt;
}

bool lists(std::string_view comma_separated, std::string_view word) {
  return std::ranges::count(split(comma_separated, ','), word) > 0;
}

// In what follows, `controller` names a cgroup v1 hierarchy, or is empty for that of v2.
fs::path own_cgroup(const fs::path& root, std::string_view controller) {
  const std::string text = contents_of(root / "proc/self/cgroup");
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3 || !lists(fields[1], controller)) continue;
    return line.substr(fields[0].size() + fields[1].size() + 2);  // It may hold colons too.
  }
  return "/";
}

struct CgroupMount {
  fs::path cgroup;  // A container sees only its own subtree.
  fs::path folder;
};

CgroupMount find_mount(const fs::path& root, std::string_view controller) {
  const std::string text = contents_of(root / "proc/self/mountinfo");
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (controller.empty() ? type == "cgroup2"
                           : type == "cgroup" && lists(fields.back(), controller)) {
      return {fields[3], root / fs::path(fields[4]).relative_path()};
    }
  }
  return {"/", root / "sys/fs/cgroup" / controller};
}

// The folders of our cgroups and their visible ancestors, in both versions.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view v1_controller) {
  std::vector<fs::path> folders;
  for (const std::string_view controller : {std::string_view(), v1_controller}) {
    const CgroupMount mount = find_mount(root, controller);
    folders.push_back(mount.folder);
    for (const fs::path& name : own_cgroup(root, controller).lexically_relative(mount.cgroup)) {
      if (name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

std::optional<double> cpu_quota_in(const fs::path& folder) {
  const std::string v2 = contents_of(folder / "cpu.max");
  const auto fields = split(v2, ' ');
  const bool is_v2 = fields.size() == 2;
  const auto time =
      is_v2 ? parse_amount(fields[0]) : parse_amount(contents_of(folder / "cpu.cfs_quota_us"));
  const auto period =
      is_v2 ? parse_amount(fields[1]) : parse_amount(contents_of(folder / "cpu.cfs_period_us"));
  if (!time || period.value_or(0) == 0) return std::nullopt;
  return static_cast<double>(*time) / static_cast<double>(*period);
}

std::vector<int> affinity() {
  // The kernel refuses a mask smaller than its own, and one cpu_set_t holds only 1,024 CPUs.
  std::vector<cpu_set_t> mask(16);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) != 0) {
    throw Error("cannot read the CPU affinity: {}", errno_message());
  }
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < bytes * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

int64_t memory_left_in(const fs::path& folder) {
  const std::string stat = contents_of(folder / "memory.stat");
  // In v1 this covers ancestors that a container cannot see.
  int64_t limit = amount_for("hierarchical_memory_limit", stat).value_or(INT64_MAX);
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    limit = std::min(limit, parse_amount(contents_of(folder / name)).value_or(limit));
  }
  const auto amount = [&](std::string_view key) { return amount_for(key, stat).value_or(0); };
  const int64_t unreclaimable =
      std::max(amount("anon") + amount("shmem"), amount("total_rss") + amount("total_shmem"));
  return std::max<int64_t>(limit - unreclaimable, 0);
}

std::vector<int> parse_cpu_list(std::string_view list, const std::vector<int>& allowed) {
  std::vector<int> cpus;
  bool left_out = false;
  for (const std::string_view range : split(list, ',')) {
    const auto ends = split(range, '-');
    const auto first = parse_number<uint16_t>(trim(ends.front()));
    const auto last = parse_number<uint16_t>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last) {
      throw Error(
          "VLLM_CPU_OMP_THREADS_BIND must be auto, all, nobind or CPUs such as 0-3,8, not '{}'",
          list);
    }
    for (int cpu = *first; cpu <= *last; ++cpu) {
      if (!std::ranges::binary_search(allowed, cpu)) {
        left_out = true;
      } else if (std::ranges::count(cpus, cpu) == 0) {
        cpus.push_back(cpu);
      }
    }
  }
  if (cpus.empty()) {
    throw Error("VLLM_CPU_OMP_THREADS_BIND: this process may run on none of the CPUs {}", list);
  }
  if (left_out) {
    log::warning("VLLM_CPU_OMP_THREADS_BIND: this process may run on only {} of the CPUs {}",
                 cpus.size(), list);
  }
  return cpus;
}

}  // namespace

int CpuLimits::usable() const {
  const auto cpus = static_cast<double>(allowed.size());
  return std::max(1, static_cast<int>(std::min(cpus, quota.value_or(cpus))));
}

CpuLimits read_cpu_limits(const fs::path& root) {
  CpuLimits limits{.allowed = affinity()};
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    if (const auto quota = cpu_quota_in(folder)) {
      limits.quota = std::min(*quota, limits.quota.value_or(*quota));
    }
  }
  return limits;
}

int64_t usable_memory(const fs::path& root) {
  const auto kibibytes = amount_for("MemAvailable:", contents_of(root / "proc/meminfo"));
  int64_t bytes = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    bytes = std::min(bytes, memory_left_in(folder));
  }
  return bytes;
}

ThreadChoice choose_threads(const CpuLimits& limits, std::optional<int> threads,
                            std::string_view bind, std::optional<int> omp_num_threads) {
  ThreadChoice choice{.threads = omp_num_threads.value_or(limits.usable())};
  bind = trim(bind);
  if (!bind.empty() && !lists("auto,all,nobind", bind)) {
    choice.cpus = parse_cpu_list(split(bind, '|').front(), limits.allowed);
    choice.threads = static_cast<int>(choice.cpus.size());
  }
  choice.threads = threads.value_or(choice.threads);
  if (choice.threads > limits.usable()) {
    log::warning("{} threads were asked for, but only {} can run at once: fewer would be faster",
                 choice.threads, limits.usable());
  }
  return choice;
}

void raise_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace tokenmill
