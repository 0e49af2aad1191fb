"""Starts a server on loopback, times one workload against it, and stops it."""

import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from comparison.results import Outcome, Trial
from comparison.workloads import SAMPLING, WORKLOADS, Request

HOST = "127.0.0.1"
START_TIMEOUT = 300
REPLY_TIMEOUT = 1800


class ServerError(Exception):
    pass


class NotReadyError(ServerError):
    pass


class RunningServer:
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process = process
        self.port = port
        self.model = ""

    def call(self, method: str, path: str, body: object = None) -> Any:
        payload = None if body is None else json.dumps(body).encode()
        with closing(http.client.HTTPConnection(HOST, self.port, REPLY_TIMEOUT)) as connection:
            connection.request(method, path, payload, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            text = reply.read().decode(errors="replace")
        if reply.status != 200:
            kind = NotReadyError if reply.status == 503 else ServerError
            raise kind(f"{path} answered {reply.status}: {text[:300]}")
        return json.loads(text)

    def complete(self, request: Request) -> int:
        """Returns the number of tokens in the prompt."""
        body = {"model": self.model, "prompt": request.prompt, "max_tokens": request.output_tokens}
        usage = self.call("POST", "/v1/completions", body | SAMPLING)["usage"]
        if (count := usage["completion_tokens"]) != request.output_tokens:
            raise ServerError(f"it generated {count} tokens instead of {request.output_tokens}")
        return int(usage["prompt_tokens"])

    def wait_until_ready(self, *, generates: bool = True) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while self.process.poll() is None:
            try:
                self.model = self.call("GET", "/v1/models")["data"][0]["id"]
                if generates:
                    self.complete(Request("Hello", 1))
                return
            except (ConnectionError, NotReadyError):
                if time.monotonic() > deadline:
                    raise ServerError(f"it was not ready after {START_TIMEOUT} s") from None
                time.sleep(0.01)
        raise ServerError(f"it exited with status {self.process.returncode}")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        if not (peak := re.search(r"VmHWM:\s*(\d+) kB", status)):
            raise ServerError("it exited after its last reply")
        return int(peak[1]) * 1024 / 1e6


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


@contextmanager
def started(arguments: list[str], port: int, log: IO[bytes]) -> Iterator[RunningServer]:
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
        try:
            yield RunningServer(process, port)
        finally:
            process.kill()  # A polite signal would let it finish requests that we gave up on.


@contextmanager
def serving(command: list[str], *, generates: bool = True) -> Iterator[RunningServer]:
    """Runs `tokenmill serve` on a free port. Ends the program, showing the log, if that fails."""
    port = free_port()
    address = ["--host", HOST, "--port", str(port)]
    with tempfile.TemporaryFile() as log, started(command + address, port, log) as server:
        try:
            server.wait_until_ready(generates=generates)
        except ServerError as error:
            log.seek(0)
            sys.exit(f"{log.read().decode(errors='replace')}The server failed: {error}")
        yield server


def measure(trial: Trial, requests: list[Request], log: IO[bytes]) -> Outcome:
    workload, port = WORKLOADS[trial.workload], free_port()
    arguments = trial.server.arguments(port, workload.clients, workload.context(trial.scale))
    launch = time.perf_counter()
    # The server ends first, which frees any client that still waits.
    with ThreadPoolExecutor(workload.clients) as clients, started(arguments, port, log) as server:
        server.wait_until_ready()
        first_token_seconds = time.perf_counter() - launch
        server.complete(Request("Warm up.", 4))
        start = time.perf_counter()
        try:
            prompt_tokens = sum(clients.map(server.complete, requests, timeout=trial.limit))
        except TimeoutError:
            if trial.limit is None:
                raise
            return Outcome("stopped", trial.limit, first_token_seconds, server.peak_megabytes())
        return Outcome(
            "finished",
            time.perf_counter() - start,
            first_token_seconds,
            server.peak_megabytes(),
            prompt_tokens,
            sum(request.output_tokens for request in requests),
        )


def run_trial(trial: Trial, requests: list[Request]) -> Outcome:
    with tempfile.TemporaryFile() as log:
        try:
            return measure(trial, requests, log)
        except (ServerError, OSError, http.client.HTTPException, ValueError, LookupError) as error:
            log.seek(0)
            last_lines = log.read().decode(errors="replace").splitlines()[-5:]
            cause = f"a reply lacks {error}" if isinstance(error, KeyError) else str(error)
            return Outcome("failed", error="\n".join([cause, *last_lines]))
