"""One command on each host."""

import os
import random
import signal
import socket
import subprocess

import pytest

from api_client import COMPLETIONS, ENDLESS, NO_SPECULATION
from harness import TINY_LLAMA, free_port
from ranks import PROMPTS, answer, answers_at_once, rank_lines, rank_processes, wait_until_gone

SECRET = "TOKENMILL_DISTRIBUTED_SECRET"


@pytest.fixture
def start_host(start_server, hosts, short_folder):
    """Runs a command on one of the two hosts. Clients reach host 0 through a socket file."""

    def start(host, *arguments, env=None):
        uds = f"{short_folder}/{host}"
        return start_server(*arguments, env=env, wrapper=hosts.wrapper(host), uds=uds, wait=False)

    return start


@pytest.fixture
def start_local(start_server):
    """Runs a host of a two-stage group on loopback, where the test can call too."""
    port = free_port()

    def start(host, *flags, model=TINY_LLAMA, env=None):
        meeting = ("-pp", 2, "--nnodes", 2, "--master-port", port, "--node-rank", host)
        return start_server(model, *meeting, *flags, env=env, wait=False)

    start.port = port
    return start


def assert_stop_together(first, second):
    processes = rank_processes(first)
    assert first.stop() == 0
    assert second.process.wait(60) == 0, second.log
    wait_until_gone(processes)


def test_the_ascend_guide_s_8_by_2_with_host_1_first(start_host, start_server, hosts):
    heads = '{"num_attention_heads": 8, "num_key_value_heads": 2}'
    model = (TINY_LLAMA, "--load-format", "dummy", "--hf-overrides", heads)
    url = f"tcp://{hosts.addresses[0]}:{free_port()}"
    flags = (
        "--tensor-parallel-size",
        8,
        "--pipeline-parallel-size",
        2,
        "--distributed-init-method",
        url,
    )
    second = start_host(1, *model, *flags, "--distributed-rank", 1)
    second.wait_for_log("Joining host 0")
    first = start_host(0, *model, *flags, "--distributed-rank", 0)
    first.wait_until_healthy()
    assert [line[:6] for line in rank_lines(first).values()] == ["host 0"] * 8 + ["host 1"] * 8
    assert answers_at_once(first) == answers_at_once(start_server(*model))
    assert_stop_together(first, second)


@pytest.mark.parametrize("layout", ["-tp 4", "-tp 2 -pp 2 --ranks-per-host 1,3"])
def test_vllm_s_flags_with_stages_that_span_hosts(start_host, hosts, expected, layout):
    port = free_port()
    flags = (
        TINY_LLAMA,
        *layout.split(),
        "--nnodes",
        2,
        "--master-addr",
        hosts.addresses[0],
        "--master-port",
        port,
    )
    first = start_host(0, *flags, env={SECRET: "s3cret", "GLOO_SOCKET_IFNAME": hosts.interface})
    first.wait_for_log("Waiting at")
    listeners = hosts.run(0, f"ss --listening --tcp --numeric --no-header sport = {port}")
    assert [line.split()[3] for line in listeners.splitlines()] == [f"{hosts.addresses[0]}:{port}"]

    own = {SECRET: "s3cret", "VLLM_HOST_IP": hosts.addresses[1]}
    second = start_host(1, *flags, "--node-rank", 1, "--headless", env=own)
    first.wait_until_healthy()
    assert answers_at_once(first) == expected
    for host in (0, 1):
        listeners = hosts.run(host, "ss --listening --tcp --processes")
        assert not any(f"pid={process}," in listeners for process in rank_processes(first))
    assert "s3cret" not in first.log + second.log
    assert_stop_together(first, second)


def test_vllm_host_ip_chooses_the_address_of_the_links(start_local):
    first = start_local(0, env={"VLLM_HOST_IP": "127.0.0.5"})
    start_local(1, env={"VLLM_HOST_IP": "127.0.0.6"})
    first.wait_until_healthy()
    sockets = subprocess.check_output(["ss", "--tcp", "--numeric", "--processes"], text=True)
    own = "".join(line for line in sockets.splitlines() if f"pid={first.process.pid}," in line)
    assert "127.0.0.5:" in own or "127.0.0.6:" in own


def test_a_host_that_is_cut_off_ends_both_sides(start_host, hosts):
    url = f"tcp://{hosts.addresses[0]}:{free_port()}"
    flags = (TINY_LLAMA, "-tp", 2, "-pp", 2, "--distributed-init-method", url, *NO_SPECULATION)
    flags += ("--distributed-timeout-seconds", 3, "--max-model-len", 400_000)
    long_context = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}
    first, second = (start_host(host, *flags, "-r", host, env=long_context) for host in (0, 1))
    first.wait_until_healthy()
    processes = rank_processes(first)
    with first.http.stream(
        "POST", COMPLETIONS, json={"prompt": "Hi", "stream": True} | ENDLESS
    ) as reply:
        lines = reply.iter_lines()
        next(lines)
        if hosts.are_apart:
            hosts.run(1, "ip link set cable down")
        else:
            os.kill(processes[2], signal.SIGSTOP)
        assert "on host 1 is frozen or cut off" in "".join(lines)
    os.kill(second.process.pid, signal.SIGCONT)
    assert (first.process.wait(60), second.process.wait(60)) == (1, 1)
    assert "frozen or cut off" in second.log
    wait_until_gone(processes)


@pytest.mark.parametrize("victim", [0, 1])
def test_sigkill_of_either_host_ends_the_other(start_local, victim):
    both = [start_local(host, "-tp", 2) for host in (0, 1)]
    both[0].wait_until_healthy()
    processes = rank_processes(both[0])
    both[victim].process.kill()
    assert both[1 - victim].process.wait(60) == 1
    assert f"on host {victim} was lost" in both[1 - victim].log
    wait_until_gone(processes)


def other_weights(copy_model):
    path = copy_model() / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-2] + b"\x01\x02")
    return {"model": path.parent}


@pytest.mark.parametrize(
    ("flags", "settings", "reason"),
    [
        ("-q int8", lambda _: {}, "--quantization is none on host 0 but int8 on host 1"),
        ("-tp 2", lambda _: {}, "--tensor-parallel-size is 1 on host 0 but 2 on host 1"),
        ("", lambda _: {"env": {"TOKENMILL_ISA": "portable"}}, "but portable on host 1"),
        ("", lambda copy: {"model": copy(rms_norm_eps=0.1)}, "the model's config is"),
        ("", other_weights, "the model's weights is"),
    ],
)
def test_hosts_that_do_not_match_are_both_refused(start_local, copy_model, flags, settings, reason):
    for host in (start_local(0), start_local(1, *flags.split(), **settings(copy_model))):
        assert host.process.wait(60) == 1
        assert "the hosts do not match" in host.log
        assert reason in host.log


def test_strays_and_a_wrong_secret_neither_join_nor_hold_up_the_group(start_local, expected):
    first = start_local(0, env={SECRET: "right"})
    first.wait_for_log("Waiting at")
    noise = [
        b"",
        b"GET / HTTP/1.1\r\n\r\n",
        b"{}\n",
        b"[" * 5000 + b"\n",
        random.Random(1).randbytes(5000),
    ]
    strays = [socket.create_connection(("127.0.0.1", start_local.port)) for _ in range(100)]
    for stray, content in zip(strays[::-1], noise, strict=False):
        stray.sendall(content)
    for secret in ("wrong", None):
        refused = start_local(1, env={SECRET: secret})
        assert refused.process.wait(60) == 1
        assert "do not have the same --distributed-secret" in refused.log

    start_local(1, env={SECRET: "right"})
    first.wait_until_healthy()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", start_local.port))
    assert answer(first, PROMPTS[0]) == expected[0]
    for stray in strays:
        stray.close()


@pytest.mark.parametrize(
    ("host", "env", "reason"),
    [
        (0, {}, "these hosts did not join within --distributed-join-timeout: 1"),
        (1, {}, "cannot reach host 0 at 127.0.0.1"),
        (1, {"GLOO_SOCKET_IFNAME": "nic9"}, "this host has no interface 'nic9'"),
    ],
)
def test_a_host_that_stays_alone_says_why(start_local, host, env, reason):
    alone = start_local(host, "--distributed-join-timeout", 0.5, env=env)
    assert alone.process.wait(60) == 1
    assert reason in alone.log
