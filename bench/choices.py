"""Times several choices and beams against one choice, on a long prompt with no prefix cache.

Flags that are not listed here go to `tokenmill serve`.
"""

import argparse
import random
import re
import statistics
import time
import urllib.request
from pathlib import Path

from comparison.trial import HOST, RunningServer, serving

ROOT = Path(__file__).resolve().parent.parent
MODES: dict[str, dict[str, object]] = {
    "n=1": {},
    "n=8": {"n": 8},
    "8 beams": {"n": 8, "use_beam_search": True},
}


def computed_rows(server: RunningServer) -> float:
    with urllib.request.urlopen(f"http://{HOST}:{server.port}/metrics") as reply:
        sums = re.findall(r"^vllm:iteration_tokens_total_sum.* (\S+)$", reply.read().decode(), re.M)
    return float(sums[0])


def rows_and_seconds(server: RunningServer, body: dict[str, object]) -> tuple[float, float]:
    before = computed_rows(server)
    start = time.perf_counter()
    server.call("POST", "/v1/completions", body)
    seconds = time.perf_counter() - start
    return computed_rows(server) - before, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--prompt-tokens", type=int, default=1000)
    parser.add_argument("--tokens", type=int, default=16, help="in each choice")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, server_flags = parser.parse_known_args()
    if min(arguments.prompt_tokens, arguments.tokens, arguments.rounds) < 1:
        parser.error("--prompt-tokens, --tokens and --rounds must be at least 1")

    command = [str(arguments.program), "serve", arguments.model, "--no-enable-prefix-caching"]
    command += ["--speculative-config", '{"num_speculative_tokens": 0}', *server_flags]
    prompt = random.Random(0).choices(range(50, 250), k=arguments.prompt_tokens)
    body = {"prompt": prompt, "max_tokens": arguments.tokens, "ignore_eos": True}
    results: dict[str, list[tuple[float, float]]] = {mode: [] for mode in MODES}
    with serving(command) as server:
        for _round in range(arguments.rounds):
            for mode, fields in MODES.items():
                results[mode].append(rows_and_seconds(server, body | fields))

    print("| Request | Rows computed | Seconds |\n|-|-|-|")
    for mode, rounds in results.items():
        rows, seconds = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {mode} | {rows:.0f} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
