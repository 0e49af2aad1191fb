"""A group ends as a whole, says why, and leaves nothing behind."""

import json
import os
import signal
from pathlib import Path

import httpx
import pytest

from api_client import COMPLETIONS, ENDLESS, NO_SPECULATION, complete
from harness import TINY_LLAMA, run_tokenmill, wait_until
from ranks import rank_processes, wait_until_gone

GRID = ("-tp", 2, "-pp", 2)


@pytest.fixture
def start_endless(start_server):
    def start(*flags, **settings):
        long_context = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}
        flags = (TINY_LLAMA, "--max-model-len", 400_000, *NO_SPECULATION, *GRID, *flags)
        return start_server(*flags, env=long_context, **settings)

    return start


def last_event_after(server, mishap):
    """Of a stream that is under way when `mishap` happens."""
    body = {"prompt": "Hello", "stream": True} | ENDLESS
    with server.http.stream("POST", COMPLETIONS, json=body) as response:
        events = (
            line.removeprefix("data: ")
            for line in response.iter_lines()
            if line.startswith("data: {")
        )
        next(events)
        mishap()
        return json.loads(list(events)[-1])


def is_unhealthy(server):
    try:
        return server.http.get("/health").status_code == 503
    except httpx.TransportError:
        return True


@pytest.mark.parametrize(
    ("number", "rank", "reason"),
    [
        (signal.SIGKILL, 1, "rank 1 was lost"),
        (signal.SIGKILL, 3, "rank 3 was lost"),
        (signal.SIGSTOP, 2, "rank 2 is frozen or cut off: it did not answer within 3 s"),
    ],
)
def test_a_lost_rank_fails_the_requests_and_ends_the_group(start_endless, number, rank, reason):
    server = start_endless("--distributed-timeout-seconds", 3)
    processes = rank_processes(server)
    event = last_event_after(server, lambda: os.kill(processes[rank], number))
    assert reason in event["error"]["message"]
    assert is_unhealthy(server)
    assert server.process.wait(60) == 1
    wait_until_gone(processes)


def test_an_idle_group_notices_too(start_endless):
    server = start_endless()
    processes = rank_processes(server)
    os.kill(processes[2], signal.SIGKILL)
    assert server.process.wait(60) == 1
    assert "rank 2 was lost" in server.log
    wait_until_gone(processes)


def test_nothing_outlives_sigkill_of_rank_0_even_a_frozen_rank(start_endless):
    server = start_endless()
    processes = rank_processes(server)
    for process in processes:
        shared = [
            line
            for line in Path(f"/proc/{process}/maps").read_text().splitlines()
            if " rw-s " in line
        ]
        assert len(shared) == 1
        assert "/memfd:" in shared[0]
    os.kill(processes[1], signal.SIGSTOP)
    server.process.kill()
    wait_until_gone(processes)


def test_a_signal_to_every_process_lets_the_requests_finish(start_endless):
    server = start_endless("--shutdown-delay", 600)
    processes = rank_processes(server)
    for process in processes:
        os.kill(process, signal.SIGTERM)
    wait_until(lambda: is_unhealthy(server), "the drain")
    assert complete(server, "Hello", max_tokens=5, ignore_eos=True)["finish_reason"] == "length"
    server.stop()
    wait_until_gone(processes)


def test_a_fault_in_the_shard_of_another_rank_is_reported_by_rank_0(copy_model):
    folder = copy_model()
    path = folder / "model.safetensors"
    content = path.read_bytes()
    path.write_bytes(content.replace(b"layers.1.mlp.up_proj", b"layers.1.mlp.no_proj"))
    result = run_tokenmill("serve", folder, "-pp", 2, "--host", "127.0.0.1", "--port", 0)
    assert result.returncode == 1
    assert "error: rank 1: " in result.stderr
    assert "layers.1.mlp.up_proj" in result.stderr
