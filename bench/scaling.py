"""Compares the server's CPU time for a request with that for one ten times as large.

A ratio near 10, or below it, is linear. The model has next to no share in these times: it is tiny,
and finds every prompt in the prefix cache. Flags that are not listed here go to `tokenmill serve`.
"""

import argparse
import ctypes
import random
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from comparison.trial import RunningServer, serving

ROOT = Path(__file__).resolve().parent.parent
CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
Body = dict[str, object]


def words(count: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(["mill", "river", "owl", "42", "灯"], k=count))


def fresh_name() -> str:
    """Keeps a schema out of the cache of compiled ones."""
    return f"{random.getrandbits(32):08x}"


def record(fields: int) -> Body:
    kinds = [{"type": "string", "maxLength": 40}, {"type": "integer", "minimum": 0}, {"enum": [1]}]
    properties = {fresh_name(): kinds[index % len(kinds)] for index in range(fields)}
    return {"type": "object", "properties": properties, "required": list(properties)[::2]}


def chat(messages: int) -> Body:
    return {"messages": [{"role": "user", "content": words(4, seed)} for seed in range(messages)]}


def tools(count: int) -> Body:
    functions = [{"name": fresh_name(), "parameters": record(4)} for _ in range(count)]
    listed = [{"type": "function", "function": function} for function in functions]
    return chat(1) | {"tools": listed, "tool_choice": "required"}


def enum(count: int) -> Body:
    return {"prompt": "a", "guided_json": {"enum": [fresh_name() for _ in range(count)]}}


# What grows: its usual size, its route and its body.
CASES: dict[str, tuple[int, str, Callable[[int], Body]]] = {
    "Words in a prompt": (600, COMPLETIONS, lambda size: {"prompt": words(size)}),
    "Messages in a chat": (50, CHAT, chat),
    "Prompts in a batch": (
        100,
        COMPLETIONS,
        lambda size: {"prompt": [words(12, seed) for seed in range(size)]},
    ),
    "Choices": (100, COMPLETIONS, lambda size: {"prompt": "a", "n": size}),
    "Properties of a schema": (
        50,
        COMPLETIONS,
        lambda size: {"prompt": "a", "guided_json": record(size)},
    ),
    "Values of an enum": (200, COMPLETIONS, enum),
    "Tools to choose from": (20, CHAT, tools),
}


def cpu_seconds(server: RunningServer, path: str, body: Body) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(server.process.pid, ctypes.byref(clock)) != 0:
        raise OSError("the server's CPU time cannot be read")
    start = time.clock_gettime(clock.value)
    server.call("POST", path, body | {"max_tokens": 2})
    return time.clock_gettime(clock.value) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual sizes")
    arguments, server_flags = parser.parse_known_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    # One thread, since others would spin while they wait.
    command = [str(arguments.program), "serve", str(ROOT / "tests/fixtures/models/tiny-llama")]
    command += ["--threads", "1", "--hf-overrides.max_position_embeddings", "100000"]
    print("| What grows | Sizes | CPU ms | Ratio |\n|-|-|-|-|")
    with serving([*command, *server_flags]) as server:
        for name, (usual, path, body_of) in CASES.items():
            size = max(1, round(usual * arguments.scale))
            _warming, *rounds = (
                [cpu_seconds(server, path, body_of(each)) * 1e3 for each in (size, 10 * size)]
                for _round in range(1 + arguments.rounds)
            )
            small, large = map(statistics.median, zip(*rounds, strict=True))
            times = f"{small:.1f}, {large:.1f} | {large / small:.1f}"
            print(f"| {name} | {size}, {10 * size} | {times} |", flush=True)


if __name__ == "__main__":
    main()
