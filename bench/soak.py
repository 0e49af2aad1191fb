"""Keeps a server with a small KV cache under mixed and rude traffic, and then holds many streams.

Fails on a crash, a hang, a 5xx, an answer that differs from that to the same request alone, a page
that is not given back, or memory that grows. Flags that are not listed here go to
`tokenmill serve`.
"""

import argparse
import asyncio
import json
import random
import resource
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from comparison.trial import RunningServer, serving
from soaking.client import Answer, Connection, FaultError, answer_in, encode
from soaking.gauges import metric, resident_megabytes
from soaking.mix import CONTEXT, malformed_request, sound_request

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 300
LEAVING_SHARE = 0.2
MALFORMED_SHARE = 0.1
MOST_GROWTH = 1.05
PLAIN = ["--no-enable-prefix-caching", "--speculative-config", '{"num_speculative_tokens": 0}']


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", default=str(ROOT / "tests/fixtures/models/tiny-llama"))
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--minutes", type=float, default=20, help="at least")
    parser.add_argument("--requests", type=int, default=20_000, help="at least")
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--turns", type=int, default=4, help="requests of a client in one round")
    parser.add_argument("--rest", type=float, default=0, help="seconds between rounds")
    parser.add_argument("--variety", type=int, default=1000, help="different sound requests")
    parser.add_argument("--pages", type=int, default=256, help="of the KV cache")
    parser.add_argument("--streams", type=int, default=2000, help="to hold open afterwards")
    parser.add_argument("--seed", type=int, default=0)
    arguments, server_flags = parser.parse_known_args()
    if min(arguments.requests, arguments.clients, arguments.turns, arguments.variety) < 1:
        parser.error("--requests, --clients, --turns and --variety must be at least 1")
    return arguments, server_flags


async def ask(connection: Connection, request: bytes) -> Answer:
    status, body = await connection.exchange(request)
    if status != 200:
        raise FaultError(f"{request!r} got {status}: {body!r}")
    return answer_in(body)


async def answers_alone(server: RunningServer, requests: list[bytes]) -> dict[bytes, Answer]:
    connection = await Connection.open(server.port)
    answers = {request: await ask(connection, request) for request in requests}
    connection.close()
    return answers


class Traffic:
    def __init__(self, port: int, answers: dict[bytes, Answer], draw: random.Random) -> None:
        self.port = port
        self.answers = answers
        self.requests = list(answers)
        self.draw = draw
        self.counts: Counter[str] = Counter()

    async def client(self, turns: int) -> None:
        connection = await Connection.open(self.port)
        for _turn in range(turns):
            async with asyncio.timeout(PATIENCE):
                kind = await self.take_turn(connection)
            self.counts[kind] += 1
            if kind != "answered":
                connection.close()
                connection = await Connection.open(self.port)
        connection.close()

    async def take_turn(self, connection: Connection) -> str:
        luck = self.draw.random()
        if luck < MALFORMED_SHARE:
            request = malformed_request(self.draw)
            status, body = await connection.exchange(request)
            if not 400 <= status < 500 or "error" not in json.loads(body):
                raise FaultError(f"{request[:300]!r} got {status}: {body!r}")
            return "malformed"
        request = self.draw.choice(self.requests)
        if luck < MALFORMED_SHARE + LEAVING_SHARE:
            await self.leave_during(connection, request)
            return "abandoned"
        if (answer := await ask(connection, request)) != self.answers[request]:
            raise FaultError(f"{request!r} got {answer}, and alone {self.answers[request]}")
        return "answered"

    async def leave_during(self, connection: Connection, request: bytes) -> None:
        """While sending, while waiting, or once the answer has begun."""
        moment = self.draw.randrange(4)
        connection.writer.write(request if moment else request[: self.draw.randrange(len(request))])
        if moment < 2:
            await asyncio.sleep(self.draw.uniform(0, 0.2))
            return
        await connection.reader.readuntil(b"\r\n\r\n")
        await connection.reader.read(1)


def wait_until_idle(server: RunningServer) -> None:
    deadline = time.monotonic() + PATIENCE
    names = ["num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"]
    while busy := [name for name in names if metric(server, name) != 0]:
        if time.monotonic() > deadline:
            raise FaultError(f"{busy} did not return to 0")
        time.sleep(0.05)


async def soak(server: RunningServer, traffic: Traffic, arguments: argparse.Namespace) -> None:
    start = time.monotonic()
    sizes: list[float] = []
    while (
        time.monotonic() - start < 60 * arguments.minutes
        or traffic.counts.total() < arguments.requests
    ):
        await asyncio.gather(*(traffic.client(arguments.turns) for _ in range(arguments.clients)))
        wait_until_idle(server)
        sizes.append(resident_megabytes(server))
        print(f"{traffic.counts.total()} requests, {sizes[-1]:.1f} MB", file=sys.stderr)
        await asyncio.sleep(arguments.rest)

    kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(traffic.counts.items()))
    print(
        f"{traffic.counts.total()} requests in {(time.monotonic() - start) / 60:.1f} min: {kinds}"
    )
    preemptions = metric(server, "num_preemptions_total")
    print(f"Every answer was as alone, through {preemptions:.0f} preemptions. All pages are free")
    # The first quarter fills the caches and the allocator's pools.
    if (quarter := len(sizes) // 4) < 2:
        print("Too few rounds to judge memory")
        return
    early, late = map(statistics.median, (sizes[quarter : 2 * quarter], sizes[-quarter:]))
    print(f"Memory: {early:.1f} MB in the second quarter, and {late:.1f} MB in the last")
    if late > MOST_GROWTH * early:
        raise FaultError("memory grew")


async def hold_streams(server: RunningServer, count: int, tokens: int) -> None:
    body = {"prompt": "mill", "max_tokens": tokens, "ignore_eos": True, "stream": True}
    connections = []
    for _stream in range(count):
        connections.append(await Connection.open(server.port))
        connections[-1].writer.write(encode("/v1/completions", json.dumps(body).encode()))
    for connection in connections:
        if not (status := await connection.reader.readline()).startswith(b"HTTP/1.1 200"):
            raise FaultError(f"a stream got {status!r}")
    waits = {}
    probe = await Connection.open(server.port)
    for path in ["/health", "/metrics"]:
        start = time.perf_counter()
        if (await probe.exchange(f"GET {path} HTTP/1.1\r\n\r\n".encode()))[0] != 200:
            raise FaultError(f"{path} failed")
        waits[path] = f"{path} took {(time.perf_counter() - start) * 1e3:.0f} ms"
    if (load := server.call("GET", "/load")["server_load"]) != count:
        raise FaultError(f"only {load} of {count} streams are open")
    size = resident_megabytes(server)
    print(f"{count} streams were open at once in {size:.0f} MB: {', '.join(waits.values())}")
    for connection in [probe, *connections]:
        connection.close()
    await asyncio.sleep(0)  # Lets them close.
    wait_until_idle(server)


async def run(arguments: argparse.Namespace, server_flags: list[str]) -> None:
    draw = random.Random(arguments.seed)
    command = [str(arguments.program), "serve", arguments.model, "--disable-uvicorn-access-log"]
    command += server_flags
    short = [*command, "--max-model-len", str(CONTEXT)]
    with serving([*short, *PLAIN]) as server:
        answers = await answers_alone(
            server, [sound_request(draw) for _ in range(arguments.variety)]
        )
    with serving([*short, "--num-gpu-blocks-override", str(arguments.pages)]) as server:
        await soak(server, Traffic(server.port, answers, draw), arguments)
    # So long that no stream ends.
    endless = 400_000
    with serving([*command, "--hf-overrides.max_position_embeddings", str(endless)]) as server:
        async with asyncio.timeout(PATIENCE):
            await hold_streams(server, arguments.streams, endless - CONTEXT)


def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        asyncio.run(run(*parse_arguments()))
    except (FaultError, OSError, EOFError) as error:
        sys.exit(f"The soak failed: {error!r}")


if __name__ == "__main__":
    main()
