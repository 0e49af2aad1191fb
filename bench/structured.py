"""Times output under a JSON schema against free text, with the same prompts and token counts.

Drafts are off, as JSON's repeated keys would flatter it. Flags that are not listed here go to
`tokenmill serve`.
"""

import argparse
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comparison.trial import RunningServer, serving

ROOT = Path(__file__).resolve().parent.parent
PROMPT = "List the workers of an old flour mill as JSON, and say something about each of them."
WORKER = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 40},
        "age": {"type": "integer", "minimum": 14, "maximum": 99},
        "shift": {"enum": ["day", "night"]},
        "hired": {"type": "string", "format": "date"},
        "skills": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
        "note": {"type": "string"},
    },
    "required": ["name", "age", "shift", "hired", "skills", "note"],
}
# No reply gets through so many, so all run to the token limit.
SCHEMA = {"type": "array", "items": WORKER, "minItems": 100}
MODES: dict[str, dict[str, object]] = {
    "free text": {"ignore_eos": True},
    "JSON schema": {"structured_outputs": {"json": SCHEMA}},
}


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128, help="in each reply")
    arguments, server_flags = parser.parse_known_args()
    if min(arguments.clients, arguments.rounds, arguments.tokens) < 1:
        parser.error("--clients, --rounds and --tokens must be at least 1")
    return arguments, server_flags


def tokens_per_second(server: RunningServer, mode: str, seeds: range, tokens: int) -> float:
    def ask(seed: int) -> int:
        body = {
            "messages": [{"role": "user", "content": PROMPT}],
            "temperature": 0.8,
            "top_p": 0.95,
            "seed": seed,
            "max_tokens": tokens,
        }
        reply = server.call("POST", "/v1/chat/completions", body | MODES[mode])
        return int(reply["usage"]["completion_tokens"])

    with ThreadPoolExecutor(len(seeds)) as clients:
        start = time.perf_counter()
        counts = list(clients.map(ask, seeds))
        seconds = time.perf_counter() - start
    if min(counts) < tokens:
        sys.exit(f"A reply in {mode} ended after {min(counts)} tokens instead of {tokens}")
    return sum(counts) / seconds


def main() -> None:
    arguments, server_flags = parse_arguments()
    no_drafts = ["--speculative-config", '{"num_speculative_tokens": 0}']
    speeds: dict[str, list[float]] = {mode: [] for mode in MODES}
    with serving(
        [str(arguments.program), "serve", arguments.model, *no_drafts, *server_flags]
    ) as server:
        for mode in MODES:
            tokens_per_second(server, mode, range(arguments.clients), 4)
        for number in range(arguments.rounds):
            print(f"Round {number + 1} of {arguments.rounds}", file=sys.stderr)
            seeds = range(number * arguments.clients, (number + 1) * arguments.clients)
            # Taking turns to go first evens out a machine whose speed drifts.
            for mode in sorted(MODES, reverse=number % 2 == 1):
                speeds[mode].append(tokens_per_second(server, mode, seeds, arguments.tokens))

    print("| Output | Tokens/s | Share of free text | Range |\n|-|-|-|-|")
    for mode, rounds in speeds.items():
        shares = [speed / free for speed, free in zip(rounds, speeds["free text"], strict=True)]
        speed, share = statistics.median(rounds), statistics.median(shares)
        print(f"| {mode} | {speed:.0f} | {share:.0%} | {min(shares):.0%} to {max(shares):.0%} |")


if __name__ == "__main__":
    main()
