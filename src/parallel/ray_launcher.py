"""Holds room for tokenmill's ranks on a Ray cluster, and starts the other hosts' commands.

The program carries this text and runs it with `python -c`, so nodes need only Ray and the program.
It talks to rank 0 over descriptor 3, in lines of JSON, and ends when that closes.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

PR_SET_PDEATHSIG = 1
LOOK_INTERVAL = 0.2


class Node(NamedTuple):
    address: str
    gpus: int  # 0 where --num-gpus was not given, which sets no limit.


class RankZeroHasGone(Exception):
    pass


class RankZero:
    def __init__(self) -> None:
        self._socket = socket.socket(fileno=3)
        self._socket.set_inheritable(False)
        self._lines = self._socket.makefile("rb")
        self._parent = os.getppid()

    def send(self, **message: Any) -> None:
        with contextlib.suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, timeout: float) -> dict[str, Any] | None:
        # A process that rank 0 has forked may hold the socket open after its end.
        if os.getppid() != self._parent:
            raise RankZeroHasGone
        if not select.select([self._socket], [], [], timeout)[0]:
            return None
        try:
            return dict(json.loads(self._lines.readline()))
        except (OSError, ValueError):
            raise RankZeroHasGone from None

    def await_message(self) -> dict[str, Any]:
        while (message := self.receive(LOOK_INTERVAL)) is None:
            pass
        return message


def spread(ranks: int, nodes: list[Node]) -> list[int]:
    """Deals the ranks over the nodes in turn, up to each one's GPUs."""
    shares = [0] * len(nodes)
    for _ in range(ranks):
        roomy = [i for i, node in enumerate(nodes) if node.gpus == 0 or shares[i] < node.gpus]
        if not roomy:
            raise RuntimeError(
                f"{ranks} ranks are needed, but the nodes' --num-gpus add up to {sum(shares)}"
            )
        shares[min(roomy, key=shares.__getitem__)] += 1
    return shares


@contextlib.contextmanager
def connected(ray: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            ray.init(address=os.environ.get("RAY_ADDRESS") or "auto", logging_level="WARNING")
        except ConnectionError:
            if os.environ.get("RAY_ADDRESS"):
                raise
            # Even with reporting off, a head node asks clouds' metadata services where it runs,
            # unless this file in its home tells it.
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="tokenmill-ray-"))
            Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
            os.environ.update(PYTHONUSERBASE=site.getuserbase(), HOME=home)
            ray.init(
                address="local",
                include_dashboard=False,
                logging_level="WARNING",
                num_gpus=0,
                object_store_memory=80 << 20,
                _node_ip_address="127.0.0.1",
            )
        stack.callback(ray.shutdown)
        yield


def list_nodes(ray: Any) -> list[Node]:
    """This one first."""
    own = ray.get_runtime_context().get_node_id()
    alive = [node for node in ray.nodes() if node["Alive"]]
    alive.sort(key=lambda node: (node["NodeID"] != own, node["NodeManagerAddress"]))
    return [
        Node(node["NodeManagerAddress"], int(node["Resources"].get("GPU", 0))) for node in alive
    ]


def run_host(program: str, arguments: list[str], environment: dict[str, str]) -> str:
    """Runs on another node. Returns the host's last words if it fails."""
    found = program if os.access(program, os.X_OK) else shutil.which("tokenmill")
    if found is None:
        return f"{socket.gethostname()} has neither {program} nor tokenmill on its PATH"
    prctl = ctypes.CDLL(None).prctl
    last_line = ""
    with subprocess.Popen(
        [found, *arguments],
        # Ray sets OMP_NUM_THREADS for a task, which says nothing about the ranks.
        env={**os.environ, "OMP_NUM_THREADS": "", **environment},
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
    ) as host:
        for line in host.stderr or ():
            print(line, end="", file=sys.stderr, flush=True)
            last_line = line.strip()
    return "" if host.returncode == 0 else last_line or f"it ended with status {host.returncode}"


def hold_ranks(ray: Any, rank_0: RankZero, ranks: int) -> None:
    nodes = list_nodes(ray)
    placed = [(node, share) for node, share in zip(nodes, spread(ranks, nodes)) if share]
    bundles = [
        {f"node:{node.address}": 0.001, **({"GPU": share} if node.gpus else {})}
        for node, share in placed
    ]
    group = ray.util.placement_group(bundles, strategy="STRICT_SPREAD")
    while not group.wait(1):
        rank_0.receive(0)
    rank_0.send(ranks_per_host=[share for _, share in placed], address=nodes[0].address)

    order = rank_0.await_message()
    strategy = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy
    tasks = {}
    for host in range(1, len(placed)):
        task = ray.remote(run_host).options(
            num_cpus=0, max_retries=0, scheduling_strategy=strategy(group, host)
        )
        arguments = [*order["arguments"], f"--node-rank={host}"]
        tasks[task.remote(order["program"], arguments, order["environment"])] = host
    while True:
        rank_0.receive(LOOK_INTERVAL)
        for ended in ray.wait(list(tasks), timeout=0)[0] if tasks else ():
            host = tasks.pop(ended)
            if failure := ray.get(ended):
                rank_0.send(failure=f"host {host} ({placed[host][0].address}): {failure}")


def leave_signals_to_rank_0() -> None:
    """Ray's own processes need SIGTERM, and inherit this thread's mask but not the handlers."""
    os.setsid()
    signals = (signal.SIGINT, signal.SIGTERM)
    for number in signals:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)


def serve(rank_0: RankZero) -> None:
    try:
        ranks = rank_0.await_message()["ranks"]
        try:
            import ray
        except ImportError:
            raise RuntimeError(
                f"{sys.executable} does not have it: pip install 'tokenmill[ray]', or set "
                "--ray-python"
            ) from None
        with connected(ray):
            hold_ranks(ray, rank_0, ranks)
    except RankZeroHasGone:
        pass
    except Exception as error:
        rank_0.send(failure=str(error) or type(error).__name__)


def main() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Rank 0's standard output may be its result.
    os.dup2(2, 1)
    leave_signals_to_rank_0()
    # On the main thread, Ray would install a handler of its own for SIGTERM.
    thread = threading.Thread(target=serve, args=(RankZero(),))
    thread.start()
    thread.join()


if __name__ == "__main__":
    main()
