"""Times the same requests through each port of `tokenmill triton`, and two models side by side.

Flags that are not listed here go to the server.
"""

import argparse
import http.client
import json
import queue
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.grpc as triton

from comparison.trial import HOST, ServerError, free_port, started

ROOT = Path(__file__).resolve().parent.parent
PROMPT = "Tell the story of an old flour mill, of its workers and of the river that drives it."
PORTS = {name: free_port() for name in ("http", "grpc", "openai")}

Sampling = dict[str, object]
Ask = Callable[[Sampling], str]


def post(port: str, path: str, body: Sampling) -> list[Any]:
    """The reply's events, or the reply itself."""
    with closing(http.client.HTTPConnection(HOST, PORTS[port])) as connection:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        lines = [line.removeprefix(b"data: ") for line in reply]
    if reply.status != 200:
        raise ServerError(f"{path} answered {reply.status}: {lines}")
    return [json.loads(line) for line in lines if line.startswith(b"{")]


def through_openai(stream: bool, sampling: Sampling, model: str = "first") -> str:
    body = {"model": model, "prompt": PROMPT, "stream": stream} | sampling
    return "".join(part["choices"][0]["text"] for part in post("openai", "/v1/completions", body))


def through_generate(stream: bool, sampling: Sampling) -> str:
    body = {"text_input": PROMPT, "stream": stream, "exclude_input_in_output": True} | sampling
    path = f"/v2/models/first/generate{'_stream' if stream else ''}"
    return "".join(part["text_output"] for part in post("http", path, body))


def through_grpc(stream: bool, sampling: Sampling) -> str:
    values = {"text_input": PROMPT, "stream": stream, "exclude_input_in_output": True}
    inputs = []
    for name, value in values.items():
        kind, dtype = ("BOOL", bool) if isinstance(value, bool) else ("BYTES", object)
        inputs.append(triton.InferInput(name, [1], kind))
        inputs[-1].set_data_from_numpy(np.array([value], dtype))
    replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with triton.InferenceServerClient(f"{HOST}:{PORTS['grpc']}") as client:
        client.start_stream(lambda result, error: replies.put(error or result))
        client.async_stream_infer("first", inputs, parameters=sampling)
    results = [replies.get() for _ in range(replies.qsize())]
    if isinstance(results[-1], Exception):
        raise ServerError(results[-1])
    return b"".join(result.as_numpy("text_output")[0] for result in results).decode()


INTERFACES = {"/v1/completions": through_openai, "generate": through_generate, "gRPC": through_grpc}


def run_clients(ask: Ask, seeds: range, tokens: int) -> tuple[float, list[str]]:
    """Tokens a second, and the texts."""
    sampling = {"temperature": 0.8, "max_tokens": tokens, "ignore_eos": True}
    with ThreadPoolExecutor(len(seeds)) as clients:
        start = time.perf_counter()
        texts = list(clients.map(lambda seed: ask({**sampling, "seed": seed}), seeds))
        return len(seeds) * tokens / (time.perf_counter() - start), texts


def print_row(name: str, speeds: list[float], bases: list[float]) -> None:
    shares = [speed / base for speed, base in zip(speeds, bases, strict=True)]
    speed, share = statistics.median(speeds), statistics.median(shares)
    print(f"| {name} | {speed:.0f} | {share:.1%} | {min(shares):.0%} to {max(shares):.0%} |")


def compare_ports(arguments: argparse.Namespace) -> None:
    names = list(INTERFACES)
    speeds: dict[str, list[float]] = {name: [] for name in names}
    for number in range(-1, arguments.rounds):  # The first warms up.
        seeds = range((number + 1) * arguments.clients, (number + 2) * arguments.clients)
        texts = []
        # Taking turns to go first evens out a machine whose speed drifts.
        for name in names[number % 3 :] + names[: number % 3]:
            ask = partial(INTERFACES[name], arguments.stream)
            speed, found = run_clients(ask, seeds, arguments.tokens if number >= 0 else 2)
            speeds[name].append(speed)
            texts.append(found)
        if texts.count(texts[0]) != len(texts):
            raise ServerError("the ports gave different texts")
    print("| Interface | Tokens/s | Share of /v1/completions | Range |\n|-|-|-|-|")
    for name, rounds in speeds.items():
        print_row(name, rounds[1:], speeds[names[0]][1:])


def compare_neighbours(arguments: argparse.Namespace) -> None:
    def speed(model: str) -> float:
        ask = partial(through_openai, False, model=model)
        return run_clients(ask, range(arguments.clients), arguments.tokens)[0]

    def speed_beside(model: str, other: str) -> float:
        with ThreadPoolExecutor(1) as background:
            timed = background.submit(speed, model)
            while not timed.done():
                speed(other)
            return timed.result()

    print("| Model, beside the other | Tokens/s | Share of its speed alone | Range |\n|-|-|-|-|")
    for model, other in [("first", "second"), ("second", "first")]:
        rounds = [(speed_beside(model, other), speed(model)) for _ in range(arguments.rounds)]
        print_row(model, *map(list, zip(*rounds, strict=True)))


@contextmanager
def serving(program: Path, models: list[str], flags: list[str]) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as repository, tempfile.TemporaryFile() as log:
        for name, model in zip(("first", "second"), models, strict=False):
            folder = Path(repository, name, "1")
            folder.mkdir(parents=True)
            # The lengths of drafts follow the clock, which would add noise.
            settings = {"model": model, "speculative_config": {"num_speculative_tokens": 0}}
            (folder / "model.json").write_text(json.dumps(settings))
        command = [str(program), "triton", "--model-repository", repository, "--host", HOST]
        command += ["--allow-metrics=false", *(f"--{name}-port={n}" for name, n in PORTS.items())]
        with started(command + flags, PORTS["openai"], log) as server:
            try:
                server.wait_until_ready()
                yield
            except (ServerError, OSError) as error:
                log.seek(0)
                sys.exit(f"{log.read().decode()}\nThe server failed: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--beside", metavar="MODEL", help="time how the two share the threads")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--tokens", type=int, default=128, help="in each reply")
    parser.add_argument("--stream", action="store_true")
    arguments, flags = parser.parse_known_args()
    if min(arguments.clients, arguments.rounds, arguments.tokens) < 1:
        parser.error("--clients, --rounds and --tokens must be at least 1")
    models = [arguments.model, *filter(None, [arguments.beside])]
    with serving(arguments.program, models, flags):
        (compare_neighbours if arguments.beside else compare_ports)(arguments)


if __name__ == "__main__":
    main()
