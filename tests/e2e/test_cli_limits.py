"""Threads and memory stay within what the process is allowed."""

import os
import re
import resource
from pathlib import Path

import pytest

from harness import SMOLLM, TINY_LLAMA, free_port, run_tokenmill, wait_until

CPUS = sorted(os.sched_getaffinity(0))


@pytest.fixture
def system(tmp_path):
    """The environment for a machine with these files under sys/fs/cgroup."""

    def describe(files):
        for name, text in files.items():
            path = tmp_path / "sys/fs/cgroup" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        return {"TOKENMILL_SYSTEM_ROOT": tmp_path}

    return describe


def threads(server):
    server.wait_for_log("Serving")
    return int(re.search(r"(\d+) threads?\b", server.log.partition("Compute:")[2])[1])


def cache_mebibytes(server):
    server.wait_for_log("Serving")
    amount, unit = re.search(r"KV cache: .*\(([\d.]+) ([MG])iB", server.log).groups()
    return float(amount) * (1024 if unit == "G" else 1)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, len(CPUS)),
        ({"cpu.max": "100000 100000"}, 1),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": 190000, "cpu/cpu.cfs_period_us": 100000}, 1),
    ],
)
def test_threads_follow_the_quota(start_server, system, files, expected):
    assert threads(start_server(TINY_LLAMA, env=system(files))) == expected


def test_threads_follow_affinity(start_server):
    assert threads(start_server(TINY_LLAMA, wrapper=["taskset", "-c", CPUS[-1]])) == 1


def test_the_flag_wins_over_openmp(start_server):
    assert threads(start_server(TINY_LLAMA, env={"OMP_NUM_THREADS": 3})) == 3
    assert threads(start_server(TINY_LLAMA, "--threads", 1, env={"OMP_NUM_THREADS": 3})) == 1


def test_each_thread_is_bound_to_its_cpu(start_server):
    listed = ",".join(map(str, CPUS[:2]))
    server = start_server(TINY_LLAMA, env={"VLLM_CPU_OMP_THREADS_BIND": f"{listed}|999"})
    assert threads(server) == len(CPUS[:2])

    def all_are_bound():
        tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
        masks = [os.sched_getaffinity(int(task.name)) for task in tasks]
        return all({cpu} in masks for cpu in CPUS[:2])

    wait_until(all_are_bound, "a thread on each listed CPU", timeout=10)


@pytest.mark.parametrize("name", ["memory.max", "memory/memory.limit_in_bytes"])
def test_the_cache_fits_the_memory_limit(start_server, system, name):
    env = system({name: 1536 << 20})
    assert 1000 < cache_mebibytes(start_server(TINY_LLAMA, env=env)) < 0.9 * 1536
    half = start_server(TINY_LLAMA, "--gpu-memory-utilization", 0.5, env=env)
    assert 500 < cache_mebibytes(half) < 768


def test_weights_that_cannot_fit_are_refused_before_they_load(system):
    address = ["--host", "127.0.0.1", "--port", free_port()]
    result = run_tokenmill("serve", SMOLLM, *address, env=system({"memory.max": 200 << 20}))
    assert result.returncode == 1
    # The checkpoint has 256.6 MiB, and each instruction set pads it a little differently.
    assert 256.6 <= float(re.search(r"weights need over ([\d.]+) MiB", result.stderr)[1]) < 259
    assert "--quantization" in result.stderr


def test_the_cache_takes_a_given_size(start_server):
    env = {"VLLM_CPU_KVCACHE_SPACE": 1}
    assert cache_mebibytes(start_server(TINY_LLAMA, env=env)) == 1024
    assert cache_mebibytes(start_server(TINY_LLAMA, "--kv-cache-memory-bytes=8M", env=env)) == 8


def test_the_open_file_limit_is_raised(start_server):
    server = start_server(TINY_LLAMA, wrapper=["prlimit", "--nofile=64:512"])
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (512, 512)
