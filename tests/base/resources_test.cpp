#include "base/resources.h"

#include <gmock/gmock.h>
#include <sched.h>

#include <thread>

#include "base/temporary_folder.h"

namespace tokenmill {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kGiB = int64_t{1} << 30;

class Limits : public testing::Test {
 protected:
  Limits() { root.write("proc/meminfo", "MemTotal:   16777216 kB\nMemAvailable:    8388608 kB\n"); }

  std::optional<double> quota() const { return read_cpu_limits(root.path()).quota; }
  int64_t memory() const { return usable_memory(root.path()); }

  TemporaryFolder root;
};

TEST_F(Limits, AreTheMachinesWithoutCgroups) {
  EXPECT_EQ(quota(), std::nullopt);
  EXPECT_EQ(memory(), 8 * kGiB);
}

TEST_F(Limits, ReadUnlimitedInBothVersions) {
  root.write("sys/fs/cgroup/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/memory.max", "max\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(quota(), std::nullopt);
  EXPECT_EQ(memory(), 8 * kGiB);
}

TEST_F(Limits, TakeTheTightestAncestorInV2) {
  root.write("proc/self/cgroup", "0::/pods/a:b/app\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/pods/a:b/cpu.max", "125000 50000\n");
  root.write("sys/fs/cgroup/pods/a:b/app/cpu.max", "400000 100000\n");
  root.write("sys/fs/cgroup/pods/other/cpu.max", "1000 100000\n");
  root.write("sys/fs/cgroup/pods/memory.max", "3221225472\n");
  root.write("sys/fs/cgroup/pods/a:b/app/memory.max", "4294967296\n");
  EXPECT_EQ(quota(), 2.5);
  EXPECT_EQ(memory(), 3 * kGiB);

  root.write("sys/fs/cgroup/pods/a:b/app/memory.high", "2147483648\n");
  EXPECT_EQ(memory(), 2 * kGiB);
}

TEST_F(Limits, FollowAContainersMountsInV1) {
  root.write("proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/c/job\n3:memory:/docker/c\n");
  root.write("proc/self/mountinfo",
             "30 25 0:26 /x /cgroups/set rw - cgroup cgroup rw,cpuset\n"
             "31 25 0:27 /docker/c /cgroups/time rw master:9 - cgroup cgroup rw,cpu,cpuacct\n"
             "32 25 0:28 /docker/c /cgroups/space rw - cgroup cgroup rw,memory\n");
  root.write("cgroups/time/job/cpu.cfs_quota_us", "50000\n");
  root.write("cgroups/time/job/cpu.cfs_period_us", "100000\n");
  root.write("cgroups/space/memory.limit_in_bytes", "4294967296\n");
  EXPECT_EQ(quota(), 0.5);
  EXPECT_EQ(memory(), 4 * kGiB);

  root.write("cgroups/space/memory.stat",
             "hierarchical_memory_limit 3221225472\ntotal_rss_huge 7\ntotal_rss 1073741824\n");
  EXPECT_EQ(memory(), 2 * kGiB);
}

TEST_F(Limits, LeaveOutWhatOthersHoldButNotFileCache) {
  root.write("sys/fs/cgroup/memory.max", "4294967296\n");
  root.write("sys/fs/cgroup/memory.stat", "anon 536870912\nfile 3000000000\nshmem 536870912\n");
  EXPECT_EQ(memory(), 3 * kGiB);
}

TEST_F(Limits, IgnoreDamagedFiles) {
  root.write("sys/fs/cgroup/cpu.max", "100000 0\n");
  root.write("sys/fs/cgroup/memory.max", "lots\n");
  EXPECT_EQ(quota(), std::nullopt);
  EXPECT_EQ(memory(), 8 * kGiB);
}

TEST_F(Limits, FollowAffinity) {
  const int cpu = read_cpu_limits().allowed.back();
  std::jthread([&] {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    ASSERT_EQ(sched_setaffinity(0, sizeof(only), &only), 0);
    EXPECT_THAT(read_cpu_limits().allowed, ElementsAre(cpu));
  }).join();
}

CpuLimits six_cpus(std::optional<double> quota = {}) { return {{0, 1, 2, 3, 8, 9}, quota}; }

TEST(Threads, RoundTheQuotaDownToAtLeastOne) {
  EXPECT_EQ(six_cpus().usable(), 6);
  EXPECT_EQ(six_cpus(64).usable(), 6);
  EXPECT_EQ(six_cpus(2.9).usable(), 2);
  EXPECT_EQ(six_cpus(0.5).usable(), 1);
}

TEST(Threads, ComeFromTheFlagThenTheListThenOpenMp) {
  EXPECT_EQ(choose_threads(six_cpus(), 2, "0-2", 4).threads, 2);
  EXPECT_EQ(choose_threads(six_cpus(), {}, "0-2", 4).threads, 3);
  EXPECT_EQ(choose_threads(six_cpus(), {}, "", 4).threads, 4);
  for (const char* unbound : {"", "auto", "all", "nobind"}) {
    const ThreadChoice choice = choose_threads(six_cpus(5), {}, unbound, {});
    EXPECT_EQ(choice.threads, 5);
    EXPECT_THAT(choice.cpus, ElementsAre());
  }
}

TEST(Threads, BindToTheAllowedCpusOfTheFirstList) {
  EXPECT_THAT(choose_threads(six_cpus(), {}, "9, 0-1,1|2-3", {}).cpus, ElementsAre(9, 0, 1));
  EXPECT_THAT(choose_threads(six_cpus(), {}, "3-31", {}).cpus, ElementsAre(3, 8, 9));
}

TEST(Threads, RefuseABadList) {
  for (const char* bind : {"x", "3-1", "1-2-3", "-1", "0,", "|1", "0-99999999999", "4-7"}) {
    EXPECT_THAT([&] { choose_threads(six_cpus(), {}, bind, {}); },
                ThrowsMessage<Error>(HasSubstr("VLLM_CPU_OMP_THREADS_BIND")))
        << bind;
  }
}

}  // namespace
}  // namespace tokenmill
