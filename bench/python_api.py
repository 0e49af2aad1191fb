"""Times one batch through LLM.generate and through the server, by turns, with no prefix cache.

The server gets the whole batch in one request, which is the least that HTTP can cost it.
"""

import argparse
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from comparison.trial import serving

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--quantization", default="none")
    parser.add_argument("--prompts", type=int, default=16)
    parser.add_argument("--prompt-tokens", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=32, help="in each reply")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if min(arguments.prompts, arguments.prompt_tokens, arguments.tokens, arguments.rounds) < 1:
        parser.error("--prompts, --prompt-tokens, --tokens and --rounds must be at least 1")
    sys.path.insert(0, str(arguments.build / "python"))
    from tokenmill import LLM, SamplingParams

    draw = random.Random(0).choices
    prompts = [draw(range(50, 250), k=arguments.prompt_tokens) for _ in range(arguments.prompts)]
    sampling: dict[str, Any] = {"max_tokens": arguments.tokens, "ignore_eos": True, "seed": 0}
    # Drafts follow the clock, so the two would not do the same work.
    options = {
        "quantization": arguments.quantization,
        "generation_config": "vllm",
        "speculative_config": '{"num_speculative_tokens": 0}',
    }
    command = [str(arguments.build / "bin/tokenmill"), "serve", arguments.model]
    command += ["--no-enable-prefix-caching", *(f"--{k}={v}" for k, v in options.items())]
    with (
        serving(command) as server,
        LLM(arguments.model, enable_prefix_caching=False, **options) as llm,
    ):

        def offline() -> list[str]:
            outputs = llm.generate(prompts, SamplingParams(**sampling), use_tqdm=False)
            return [output.outputs[0].text for output in outputs]

        def served() -> list[str]:
            reply = server.call("POST", "/v1/completions", {"prompt": prompts} | sampling)
            return [choice["text"] for choice in reply["choices"]]

        if offline() != served():  # This is also the warm-up.
            sys.exit("Python and the server gave different texts.")
        ways = {"LLM.generate": offline, "Server": served}
        seconds = time_by_turns(ways, arguments.rounds)

    print("| Way | Output tokens/s, median | Range |\n|-|-|-|")
    for way, times in seconds.items():
        rates = [arguments.prompts * arguments.tokens / one for one in times]
        print(f"| {way} | {statistics.median(rates):.0f} | {min(rates):.0f} to {max(rates):.0f} |")


def time_by_turns(ways: dict[str, Callable[[], list[str]]], rounds: int) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for round_number in range(rounds):
        for way in sorted(ways, reverse=round_number % 2 == 1):
            start = time.perf_counter()
            ways[way]()
            seconds[way].append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    main()
