"""How the server ends: on a signal at any stage, and when its engine stalls."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from api_client import COMPLETIONS, connect, request_bytes, send_without_reading, wait_for_metric
from harness import TINY_LLAMA, TOKENMILL, environment, free_port, wait_until

ENDLESS = 900_000


@pytest.fixture
def long_model(copy_model):
    return copy_model(max_position_embeddings=1_000_000)


@contextlib.contextmanager
def running_stream(server, max_tokens):
    """Gives the events that follow the first."""
    body = {"prompt": "Hello", "max_tokens": max_tokens, "ignore_eos": True, "stream": True}
    with server.http.stream("POST", "/v1/completions", json=body) as response:
        events = (line[6:] for line in response.iter_lines() if line.startswith("data: "))
        next(events)
        yield events


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_a_running_stream_finish(start_server, long_model, number):
    server = start_server(long_model)
    with running_stream(server, 4000) as events:
        server.process.send_signal(number)
        *_, last, done = events
    assert (json.loads(last)["choices"][0]["finish_reason"], done) == ("length", "[DONE]")
    assert server.process.wait(30) == 0


def test_a_drain_refuses_new_work_and_ends_in_time(start_server, long_model):
    server = start_server(long_model, "--shutdown-timeout", 2)
    with running_stream(server, ENDLESS) as events:
        server.process.terminate()
        wait_until(lambda: server.http.get("/health").status_code == 503, "the drain")
        assert server.http.post("/v1/completions", json={"prompt": "Hi"}).status_code == 503
        assert list(events)[-1] == "[DONE]"
    assert server.process.wait(30) == 0


def test_requests_are_served_during_the_delay_while_health_fails(start_server):
    server = start_server(TINY_LLAMA, "--shutdown-delay", 600, "--root-path", "/llm")
    assert server.http.get("/health").headers["connection"] == "keep-alive"
    server.process.terminate()
    server.wait_for_log("Accepting requests for another 600 s")
    for path in ["/health", "/ping", "/llm/health"]:
        assert server.http.get(path).status_code == 503
    response = server.http.post("/v1/completions", json={"prompt": "Hi"})
    assert (response.status_code, response.headers["connection"]) == (200, "close")
    assert server.http.get("/metrics").status_code == 200


def test_the_drain_follows_the_delay(start_server, long_model):
    server = start_server(long_model, "--shutdown-delay", 0.5, "--shutdown-timeout", 0.1)
    with running_stream(server, ENDLESS) as events:
        signalled = time.monotonic()
        server.process.terminate()
        *_, last, done = events
    assert time.monotonic() - signalled >= 0.6
    assert (json.loads(last)["choices"][0]["finish_reason"], done) == ("abort", "[DONE]")
    assert server.process.wait(30) == 0


def test_a_second_signal_exits_at_once(start_server, long_model):
    server = start_server(long_model, "--shutdown-timeout", 600)
    with running_stream(server, ENDLESS):
        server.process.send_signal(signal.SIGINT)
        server.wait_for_log("a second signal exits at once")
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 128 + signal.SIGINT


def test_a_signal_while_downloading(start_server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(30)
        endpoint = f"http://127.0.0.1:{silent_hub.getsockname()[1]}"
        env = {"HF_ENDPOINT": endpoint, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}
        env |= {"HF_TOKEN": None, "HF_HUB_OFFLINE": None}
        server = start_server("some/model", env=env, wait=False)
        with silent_hub.accept()[0]:
            assert server.stop() == 0
    assert "Got SIGTERM while starting" in server.log


@pytest.fixture
def stuck_model(copy_model):
    """Reading from a pipe that nobody writes to holds the start up."""
    config = copy_model() / "config.json"
    config.unlink()
    os.mkfifo(config)
    return config.parent


def test_a_signal_while_loading(start_server, stuck_model):
    server = start_server(stuck_model, wait=False)
    server.wait_for_log("is loading")
    assert server.stop() == 0
    assert "Got SIGTERM while starting" in server.log


@pytest.fixture(scope="module")
def as_pid_1():
    """A wrapper for the server, which is empty where a sandbox forbids namespaces."""
    wrapper = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    is_allowed = subprocess.run([*wrapper, "true"], capture_output=True).returncode == 0
    return wrapper if is_allowed else []


def terminate_inside(server, wrapper):
    """Without a namespace, the mask alone shows that the kernel would keep PID 1's signal."""
    pid = server.process.pid
    if wrapper:
        pid = int(subprocess.check_output(["pgrep", "--parent", str(pid)]))
    mask = re.search(r"SigBlk:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())[1]
    assert int(mask, 16) >> (signal.SIGTERM - 1) & 1
    os.kill(pid, signal.SIGTERM)


def test_pid_1_lets_a_running_stream_finish(start_server, long_model, as_pid_1):
    server = start_server(long_model, wrapper=as_pid_1)
    with running_stream(server, 4000) as events:
        terminate_inside(server, as_pid_1)
        *_, last, done = events
    assert (json.loads(last)["choices"][0]["finish_reason"], done) == ("length", "[DONE]")
    assert server.process.wait(30) == 0


def test_pid_1_takes_a_signal_while_loading(start_server, stuck_model, as_pid_1):
    server = start_server(stuck_model, wrapper=as_pid_1, wait=False)
    server.wait_for_log("is loading")
    terminate_inside(server, as_pid_1)
    assert server.process.wait(30) == 0


def test_clients_that_neither_send_nor_read_do_not_hold_up_the_exit(start_server, long_model):
    patience = ["--header-timeout", 600, "--transfer-timeout", 600]
    server = start_server(long_model, *patience, "--shutdown-timeout", 0.1)
    body = {"prompt": "a", "max_tokens": ENDLESS, "ignore_eos": True, "stream": True}
    with (
        connect(server),
        connect(server) as halfway,
        send_without_reading(server, COMPLETIONS, **body),
    ):
        halfway.sendall(request_bytes(COMPLETIONS, body)[:-1])
        wait_for_metric(server, "num_requests_running", 1)
        server.process.terminate()
        assert server.process.wait(30) == 0


def test_a_closed_log_pipe_does_no_harm():
    port = free_port()
    command = [TOKENMILL, "serve", TINY_LLAMA, "--host", "127.0.0.1", "--port", str(port)]

    def answers():
        with contextlib.suppress(httpx.ConnectError):
            return httpx.post(f"http://127.0.0.1:{port}/v1/completions", json={"prompt": "Hi"})

    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE) as process:
        try:
            process.stderr.close()
            assert wait_until(answers, "an answer").status_code == 200
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_stalled_engine_fails_its_requests_and_exits(start_server, long_model):
    server = start_server(long_model, "--stall-timeout", 0.001, "--shutdown-delay", 600)
    response = server.http.post("/v1/completions", json={"prompt": [7] * 200_000})
    assert response.status_code >= 500
    assert "error" in response.json()
    assert server.process.wait(30) == 1
    assert "The engine failed" in server.log
