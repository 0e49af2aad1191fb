"""Times speculative decoding against plain decoding, and checks that the replies are the same.

Flags that are not listed here go to `tokenmill serve`.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from comparison.trial import HOST, RunningServer, ServerError, free_port, started

ROOT = Path(__file__).resolve().parent.parent

STORY = """\
The mill at Harrow Ford stands where the river bends twice and slows. Its wheel was rebuilt in \
oak after the flood, and it turns from the first thaw until the water freezes. Farmers bring \
wheat on Mondays and barley on Thursdays, and the miller weighs every sack before it goes up the \
hoist. The stones are dressed each spring, which takes three days and leaves the yard white with \
dust. In a dry summer the miller opens the upper sluice at night, so that the pond is full by \
morning. Visitors may climb to the bin floor, but they must keep their hands away from the belts. \
A small shop beside the gate sells flour, bran and a dark loaf that is baked on the premises. The \
miller says that the wheel will outlast them all, provided that someone remembers to grease it."""

PROGRAM = '''\
def summarize(orders, tax_rate):
    """Returns the total, the largest order and the number of orders for each customer."""
    report = {}
    for order in orders:
        if order.cancelled or order.quantity <= 0:
            continue
        price = round(order.quantity * order.unit_price * (1 + tax_rate), 2)
        entry = report.setdefault(order.customer, {"total": 0, "largest": 0, "count": 0})
        entry["total"] += price
        entry["largest"] = max(entry["largest"], price)
        entry["count"] += 1
    return dict(sorted(report.items(), key=lambda item: -item[1]["total"]))'''

TASKS = {
    "repeat with edits": [
        f'{STORY}\n\nRepeat the text above word for word, but write "keeper" for every "miller".',
        f"```python\n{PROGRAM}\n```\n\nRename `report` to `result`, and show the whole function.",
    ],
    "open chat": [
        "Why do rivers meander instead of running straight? Explain it to a curious child.",
        "I have a free weekend and little money. What could I do that I would remember?",
    ],
}
SAMPLING: dict[str, dict[str, float]] = {
    "greedy": {"temperature": 0},
    "sampled": {"temperature": 0.7, "top_p": 0.95},
}

Case = tuple[str, str]  # A task and a way of sampling.


@dataclass(frozen=True)
class Run:
    replies: list[str]
    tokens: int
    seconds: float


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--draft-model", help="also time drafting with this model")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/tokenmill")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tokens", type=int, default=200, help="the most in one reply")
    arguments, server_flags = parser.parse_known_args()
    if min(arguments.rounds, arguments.tokens) < 1:
        parser.error("--rounds and --tokens must be at least 1")
    return arguments, server_flags


def run_case(server: RunningServer, case: Case, tokens: int, seed: int) -> Run:
    """Each prompt is cached before the clock starts, so that the time is that of generating."""
    replies, generated, seconds = [], 0, 0.0
    for prompt in TASKS[case[0]]:
        body = {
            "messages": [{"role": "user", "content": prompt}],
            "seed": seed,
            **SAMPLING[case[1]],
        }
        server.call("POST", "/v1/chat/completions", body | {"max_tokens": 1})
        start = time.perf_counter()
        answer = server.call("POST", "/v1/chat/completions", body | {"max_tokens": tokens})
        seconds += time.perf_counter() - start
        replies.append(answer["choices"][0]["message"]["content"])
        generated += answer["usage"]["completion_tokens"]
    return Run(replies, generated, seconds)


@contextmanager
def serving(command: list[str]) -> Iterator[RunningServer]:
    port = free_port()
    address = ["--host", HOST, "--port", str(port)]
    with tempfile.TemporaryFile() as log, started(command + address, port, log) as server:
        try:
            server.wait_for_first_token()
        except ServerError as error:
            log.seek(0)
            sys.exit(f"{log.read().decode(errors='replace')}The server failed: {error}")
        yield server


def print_table(runs: dict[Case, dict[str, list[Run]]]) -> None:
    print("| Task | Sampling | Drafts | Tokens/s | Ratio |\n|-|-|-|-|-|")
    for (task, sampling), methods in runs.items():
        for name, rounds in methods.items():
            speed = statistics.median(run.tokens / run.seconds for run in rounds)
            pairs = zip(methods["none"], rounds, strict=True)
            ratio = statistics.median(plain.seconds / run.seconds for plain, run in pairs)
            print(f"| {task} | {sampling} | {name} | {speed:.1f} | {ratio:.2f}x |")


def main() -> None:
    arguments, server_flags = parse_arguments()
    configs: dict[str, object] = {
        "none": {"num_speculative_tokens": 0},
        "ngram": {"method": "ngram"},
    }
    if arguments.draft_model:
        configs["draft model"] = {"model": arguments.draft_model}
    serve = [str(arguments.program), "serve", arguments.model, *server_flags]

    runs: dict[Case, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    # Idle servers cost nothing, and taking short turns evens out a machine whose speed drifts.
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving([*serve, "--speculative-config", json.dumps(config)]))
            for name, config in configs.items()
        }
        for seed, task, sampling in product(range(arguments.rounds), arguments.tasks, SAMPLING):
            case = (task, sampling)
            print(f"Round {seed + 1} of {arguments.rounds}: {task}, {sampling}", file=sys.stderr)
            for name, server in servers.items():
                run = run_case(server, case, arguments.tokens, seed)
                runs[case][name].append(run)
                if run.replies != runs[case]["none"][seed].replies:
                    sys.exit(f"Drafting by {name} changed a reply: {task}, {sampling}, seed {seed}")
    print_table(runs)


if __name__ == "__main__":
    main()
