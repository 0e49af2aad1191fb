"""Times a model split over two ranks against one process on the same cores.

The servers take turns on the same requests, with drafts off. Flags that are not listed here go to
every `tokenmill serve`.
"""

import argparse
import contextlib
import dataclasses
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comparison.trial import RunningServer, serving
from comparison.workloads import WORKLOADS, Request, Workload

ROOT = Path(__file__).resolve().parent.parent
WHOLE = "one process"
LAYOUTS = {
    WHOLE: [],
    "tensor": ["--tensor-parallel-size", "2"],
    "pipeline": ["--pipeline-parallel-size", "2"],
}
# By name: the layout, and what it is asked.
CASES = {
    "tensor-1": ("tensor", WORKLOADS["single"]),
    "tensor-16": ("tensor", WORKLOADS["chat"]),
    "pipeline-64": ("pipeline", dataclasses.replace(WORKLOADS["chat"], requests=128, clients=64)),
}


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument(
        "--text", type=Path, default=ROOT / "docs/architecture.md", help="for prompts"
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--scale", type=float, default=1, help="of the prompts' and replies' lengths"
    )
    arguments, server_flags = parser.parse_known_args()
    if arguments.rounds < 1 or arguments.scale <= 0:
        parser.error("--rounds and --scale must be above 0")
    return arguments, server_flags


def tokens_per_second(server: RunningServer, workload: Workload, requests: list[Request]) -> float:
    with ThreadPoolExecutor(workload.clients) as clients:
        start = time.perf_counter()
        list(clients.map(server.complete, requests))
        seconds = time.perf_counter() - start
    return sum(request.output_tokens for request in requests) / seconds


def largest_resident_bytes(server: RunningServer) -> int:
    """Of any one of its processes."""
    tasks = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    processes = [
        server.process.pid,
        *(child for task in tasks for child in task.read_text().split()),
    ]
    statuses = "".join(Path(f"/proc/{process}/status").read_text() for process in processes)
    return 1024 * max(map(int, re.findall(r"VmRSS:\s*(\d+)", statuses)))


def main() -> None:
    arguments, server_flags = parse_arguments()
    text = arguments.text.read_text()
    command = [str(arguments.program), "serve", arguments.model, *server_flags]
    # A repeated prompt must not be cheaper the second time.
    command += ["--speculative-config.num_speculative_tokens=0", "--no-enable-prefix-caching"]
    print("| Ranks | Clients | Tokens/s | Share of one process | Range | Largest rank's memory |")
    print("|-|-|-|-|-|-|")
    for layout, workload in (CASES[name] for name in arguments.cases):
        with contextlib.ExitStack() as stack:
            servers = {
                name: stack.enter_context(serving(command + LAYOUTS[name]))
                for name in (WHOLE, layout)
            }
            memory = largest_resident_bytes(servers[layout]) / largest_resident_bytes(
                servers[WHOLE]
            )
            speeds: dict[str, list[float]] = {name: [] for name in servers}
            for number in range(arguments.rounds):
                requests = workload.draw(text, number, arguments.scale)
                # Taking turns to go first evens out a machine whose speed drifts.
                for name in sorted(servers, reverse=number % 2 == 1):
                    speeds[name].append(tokens_per_second(servers[name], workload, requests))
                    print(f"{name}: {speeds[name][-1]:.1f} tokens/s", file=sys.stderr)
        shares = [split / whole for split, whole in zip(speeds[layout], speeds[WHOLE], strict=True)]
        print(
            f"| {layout} | {workload.clients} | {statistics.median(speeds[layout]):.1f} "
            f"| {statistics.median(shares):.0%} | {min(shares):.0%} to {max(shares):.0%} "
            f"| {memory:.0%} |"
        )


if __name__ == "__main__":
    main()
