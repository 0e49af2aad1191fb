"""Runs the built `tokenmill` program for tests."""

import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parent.parent
BIN_DIR = Path(os.environ.get("TOKENMILL_BIN_DIR", ROOT / "build/release/bin")).resolve()
TOKENMILL = BIN_DIR / "tokenmill"
TINY_LLAMA = ROOT / "tests/fixtures/models/tiny-llama"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEIGHT_CACHE = tempfile.TemporaryDirectory(prefix="tokenmill-weights-")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(changes=None):
    """Ours without the developer's own server settings. A value of None removes a variable."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("VLLM_", "OMP_", "TOKENMILL_")) or name == "TOKENMILL_ISA"
    }
    merged = inherited | {"TOKENMILL_WEIGHT_CACHE_DIR": WEIGHT_CACHE.name} | (changes or {})
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_tokenmill(*arguments, env=None, timeout=120):
    """Runs a command that ends by itself."""
    return subprocess.run(
        [TOKENMILL, *map(str, arguments)],
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def wait_until(condition, what, timeout=60):
    """Polls until `condition()` is true, and returns that value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.01)
    return result


class Server:
    """`tokenmill serve ARGUMENTS` on a free loopback port, or on the socket file `uds`.

    with Server(TINY_LLAMA, "--api-key", "k", env={"OMP_NUM_THREADS": 1}) as server:
        server.http.get("/v1/models")
    """

    def __init__(
        self,
        *arguments,
        env=None,
        command=("serve",),
        wrapper=(),
        host="127.0.0.1",
        uds=None,
        wait=True,
    ):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(
            base_url=self.url,
            timeout=120,
            trust_env=False,
            transport=httpx.HTTPTransport(uds=uds and str(uds)),
        )
        address = ["--uds", uds] if uds else ["--host", host, "--port", self.port]
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it outlives the process)
        self.process = subprocess.Popen(
            list(map(str, [*wrapper, TOKENMILL, *command, *arguments, *address])),
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )
        if wait:
            self.wait_until_healthy()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def log(self):
        """All that the process has written so far."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for_log(self, text, timeout=30):
        """Lines are written in the background, so one may lag behind its event."""
        wait_until(lambda: text in self.log, f"{text!r} in the log", timeout)

    def wait_until_healthy(self, timeout=600):
        try:
            wait_until(self._is_healthy, "/health", timeout)
        except BaseException:
            self.process.kill()
            self.process.wait()
            print(self.log)
            raise

    def stop(self):
        """Sends SIGTERM if the process still runs, and returns its exit status."""
        self.http.close()
        self.process.terminate()
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def _is_healthy(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"the server exited with {self.process.returncode}:\n{self.log}")
        try:
            return self.http.get("/health", timeout=1).status_code == 200
        except httpx.TransportError:
            return False
