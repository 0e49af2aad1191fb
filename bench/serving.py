"""Measures a running server's memory, smoothness, queue cost and idle CPU.

Flags that are not listed here go to `tokenmill serve`.
"""

import argparse
import http.client
import json
import os
import random
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from comparison.trial import HOST, RunningServer, free_port, started

ROOT = Path(__file__).resolve().parent.parent
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def request(prompt_tokens: int, output_tokens: int) -> dict[str, object]:
    prompt = random.choices(range(50, 250), k=prompt_tokens)
    return {"prompt": prompt, "max_tokens": output_tokens, "ignore_eos": True}


def complete(server: RunningServer, body: dict[str, object]) -> None:
    server.call("POST", "/v1/completions", body)


def logged(log: str, pattern: str) -> float:
    found = re.search(pattern, log)
    if not found:
        raise ValueError(f"the server's log has no match for {pattern}")
    return float(found[1]) * UNITS.get(found[found.re.groups], 1)


def load(server: RunningServer, log: str) -> str:
    weights = logged(log, r"Weights: .*, ([\d.]+) (\wiB)") / 1e6
    return f"weights {weights:.0f} MB, peak {server.peak_megabytes():.0f} MB up to the first token"


def memory(server: RunningServer, log: str) -> str:
    lengths = [(1024, 16)] + [(48, 16)] * 15
    with ThreadPoolExecutor(len(lengths)) as clients:
        list(clients.map(lambda pair: complete(server, request(*pair)), lengths))
    weights = logged(log, r"Weights: .*, ([\d.]+) (\wiB)") / 1e6
    capacity = logged(log, r"KV cache: .*\(([\d.]+) (\wiB)") / 1e6
    cache = capacity * sum(map(sum, lengths)) / logged(log, r"KV cache: \w+, (\d+) tokens")
    peak = server.peak_megabytes()
    return (
        f"peak {peak:.0f} MB = weights {weights:.0f} + KV in use {cache:.0f} "
        f"+ {peak - weights - cache:.0f}"
    )


def chunk_times(server: RunningServer, body: dict[str, object]) -> Iterator[float]:
    with closing(http.client.HTTPConnection(HOST, server.port)) as connection:
        payload = json.dumps(body | {"stream": True, "return_token_ids": True})
        connection.request("POST", "/v1/completions", payload, {"Content-Type": "application/json"})
        for line in connection.getresponse():
            if line.startswith(b"data:"):
                yield time.perf_counter()


def gaps(server: RunningServer, _: str) -> str:
    """Counts only the gaps while the long prompts are computed."""
    waits = []
    for _round in range(3):
        stream = chunk_times(server, request(16, 4000))
        with ThreadPoolExecutor(1) as client:
            last = [next(stream) for _chunk in range(20)][-1]
            arrival = client.submit(complete, server, request(4096, 1))
            while not arrival.done():
                now = next(stream)
                waits.append(now - last)
                last = now
            arrival.result()
    percentiles = statistics.quantiles(waits, n=100, method="inclusive")
    return (
        f"while a 4,096-token prompt arrives: median {percentiles[49] * 1e3:.0f} ms, "
        f"99th percentile {percentiles[98] * 1e3:.0f} ms, of {len(waits)}"
    )


def queue(server: RunningServer, _: str) -> str:
    def seconds_for(count: int) -> float:
        prompts = [request(8, 4)["prompt"] for _prompt in range(count)]
        start = time.perf_counter()
        complete(server, request(0, 4) | {"prompt": prompts})
        return time.perf_counter() - start

    before, many, after = seconds_for(300), seconds_for(3000), seconds_for(300)
    return f"3,000 requests at once take {2 * many / (before + after):.2f} times as long as 300"


def idle(server: RunningServer, _: str) -> str:
    def cpu_seconds() -> float:
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    time.sleep(1)
    start = cpu_seconds()
    time.sleep(5)
    return f"{cpu_seconds() - start:.2f} s of CPU in 5 s"


MEASURES = {"load": load, "memory": memory, "gaps": gaps, "queue": queue, "idle": idle}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    arguments, server_flags = parser.parse_known_args()
    for name in arguments.only:
        port = free_port()
        command = [str(arguments.program), "serve", arguments.model, *server_flags]
        command += ["--host", HOST, "--port", str(port)]
        command += ["--speculative-config.num_speculative_tokens", "0"]
        with tempfile.TemporaryFile("a+b") as log, started(command, port, log) as server:
            server.wait_until_ready()
            log.seek(0)
            print(f"{name}: {MEASURES[name](server, log.read().decode())}", flush=True)


if __name__ == "__main__":
    main()
