"""Ranks that a real Ray places and starts."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from parallel.ray_launcher import Node, spread

from harness import BIN_DIR, TINY_LLAMA, environment, free_port, run_tokenmill, wait_until
from ranks import (
    answers_at_once,
    descendants,
    rank_lines,
    rank_processes,
    two_hosts,
    wait_until_gone,
)

RAY = Path(sys.executable).with_name("ray")
ON_RAY = ("--distributed-executor-backend", "ray", "--ray-python", sys.executable)


def ray_settings(folder):
    """Keeps Ray from reporting, from asking clouds where it runs, and from other clusters."""
    Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {"RAY_USAGE_STATS_ENABLED": 0, "HOME": folder, "RAY_TMPDIR": folder, "RAY_ADDRESS": None}


@contextlib.contextmanager
def ray_node(hosts, host, settings, *flags):
    command = [*hosts.wrapper(host), RAY, "start", "--block", "--num-cpus=1", *flags]
    command += [f"--node-ip-address={hosts.addresses[host]}", f"--object-store-memory={80 << 20}"]
    with tempfile.TemporaryFile("a+b") as log:
        unbuffered = environment(settings | {"PYTHONUNBUFFERED": 1})
        node = subprocess.Popen(
            command, env=unbuffered, stdout=log, stderr=log, start_new_session=True
        )

        def output():
            return os.pread(log.fileno(), 1 << 20, 0).decode()

        try:
            wait_until(lambda: "--block" in output() or node.poll() is not None, "Ray", timeout=300)
            assert node.poll() is None, output()
            yield
        finally:
            for process in [*descendants(node.pid), node.pid]:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            node.wait()


@pytest.fixture(scope="module")
def cluster():
    """The head node has room for one rank, and the other for three."""
    with two_hosts() as hosts, tempfile.TemporaryDirectory(prefix="tm") as folder:
        settings, port = ray_settings(folder), free_port()
        make_token = [RAY, "get-auth-token", "--generate"]
        subprocess.run(make_token, env=environment(settings), check=True, capture_output=True)
        head = ("--head", f"--port={port}", "--num-gpus=1", "--include-dashboard=false")
        with (
            ray_node(hosts, 0, settings, *head),
            ray_node(hosts, 1, settings, f"--address={hosts.addresses[0]}:{port}", "--num-gpus=3"),
        ):
            yield hosts, settings


@pytest.fixture
def serve_on_ray(cluster, start_server, short_folder):
    hosts, settings = cluster

    def start(*flags, model=TINY_LLAMA, wrapper=(), wait=True):
        place = {"wrapper": (*hosts.wrapper(0), *wrapper), "uds": f"{short_folder}/0"}
        return start_server(model, *ON_RAY, *flags, env=settings, wait=wait, **place)

    return start


def test_ranks_spread_over_two_nodes_and_give_their_room_back(serve_on_ray, expected):
    # The second start needs every place that the first had.
    for stop in (signal.SIGKILL, signal.SIGTERM):
        server = serve_on_ray("-tp", 2, "-pp", 2, "--distributed-join-timeout", 240)
        assert [line[:6] for line in rank_lines(server).values()] == ["host 0"] + ["host 1"] * 3
        assert answers_at_once(server) == expected
        processes = rank_processes(server) + descendants(server.process.pid)
        server.process.send_signal(stop)
        assert server.process.wait(60) == (0 if stop == signal.SIGTERM else -stop)
        wait_until_gone(processes)


def test_a_host_that_fails_on_its_node_is_reported(serve_on_ray):
    # To any other process, this path names another folder.
    server = serve_on_ray(
        "-tp", 2, model="/proc/self/cwd", wrapper=("env", "-C", TINY_LLAMA), wait=False
    )
    assert server.process.wait(240) == 1
    assert re.search("error: Ray: host 1 .*config.json", server.log)


def test_more_ranks_than_the_nodes_allow_are_refused(serve_on_ray):
    server = serve_on_ray("-tp", 4, "-pp", 2, wait=False)
    assert server.process.wait(240) == 1
    assert "8 ranks are needed, but the nodes' --num-gpus add up to 4" in server.log


def test_llm_starts_a_ray_of_its_own_if_there_is_none(hosts, short_folder):
    script = f"""if True:
        import os, sys
        from tokenmill import LLM, SamplingParams

        def text(**layout):
            llm = LLM({str(TINY_LLAMA)!r}, **layout)
            return llm, llm.generate("Owls", SamplingParams(seed=1))[0].outputs[0].text

        llm, split = text(tensor_parallel_size=2, distributed_executor_backend="ray")
        print(split == text()[1], flush=True)
        sys.stdin.read()
    """
    settings = ray_settings(short_folder) | {"PYTHONPATH": BIN_DIR.parent / "python"}
    command = [*hosts.wrapper(0), sys.executable, "-c", script]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(settings), **pipes) as python:
        assert python.stdout.readline() == "True\n"
        processes = descendants(python.pid)
        names = subprocess.check_output(["ps", "-o", "comm=", *map(str, processes)], text=True)
    assert "raylet" in names
    assert python.returncode == 0
    wait_until_gone(processes)


def test_a_python_without_ray_gets_the_advice(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError")
    flags = ("-tp", 2, *ON_RAY, "--host", "127.0.0.1", "--port", 0)
    result = run_tokenmill("serve", TINY_LLAMA, *flags, env={"PYTHONPATH": tmp_path})
    assert result.returncode == 1
    assert "pip install 'tokenmill[ray]'" in result.stderr


@pytest.mark.parametrize(
    ("ranks", "gpus", "shares"),
    [
        (16, [8, 8], [8, 8]),
        (4, [8, 8], [2, 2]),
        (5, [0, 1, 0], [2, 1, 2]),
        (2, [0, 0, 0], [1, 1, 0]),
    ],
)
def test_ranks_are_dealt_in_turn_up_to_each_node_s_gpus(ranks, gpus, shares):
    assert spread(ranks, [Node("", count) for count in gpus]) == shares
