"""Times tokenmill and its peers on the same five workloads, and reports the ratios.

`run` measures whatever the results file still lacks. `report` writes the tables and the chart.
"""

import argparse
import hashlib
import math
import os
import platform
import re
import secrets
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

from comparison import chart, report
from comparison.lineup import Contest, check_names, parse_lineup
from comparison.results import Results
from comparison.schedule import missing_trials
from comparison.trial import run_trial
from comparison.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parent.parent


def comma_separated(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("servers", type=Path, help="a file like bench/servers.example.toml")
    shared.add_argument("--results", type=Path, default=ROOT / "build/comparison.json")
    shared.add_argument("--scale", type=float, help="multiplies lengths; overrides the models' own")
    shared.add_argument("--models", type=comma_separated, help="only these models")
    shared.add_argument("--ours", type=comma_separated, help="only these of our servers")

    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", parents=[shared])
    run.add_argument("--text", type=Path, required=True, help="English text to cut prompts from")
    run.add_argument("--only", type=comma_separated, default=list(WORKLOADS), help="workloads")
    run.add_argument("--rounds", type=int, default=3)
    run.add_argument(
        "--cutoff", type=float, default=1.5, help="stop a peer at this multiple of the best time"
    )
    run.add_argument(
        "--enough", type=float, default=math.inf, help="stop a peer at this multiple of our time"
    )
    run.add_argument("--redo", choices=["ours", "all"], help="measure these rows again")
    write = commands.add_parser("report", parents=[shared])
    write.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    write.add_argument("--chart", type=Path, default=ROOT / "docs/performance.svg")

    arguments = parser.parse_args()
    if arguments.scale is not None and arguments.scale <= 0:
        parser.error("--scale must be above 0")
    if arguments.command == "run" and min(arguments.rounds, arguments.cutoff, arguments.enough) < 1:
        parser.error("--rounds, --cutoff and --enough must be at least 1")
    return arguments


def read_text(path: Path) -> str:
    is_utf16 = path.read_bytes()[:2] in (b"\xff\xfe", b"\xfe\xff")
    try:
        return path.read_text(encoding="utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeError as error:
        raise ValueError(f"{path} is neither UTF-8 nor UTF-16") from error


def chosen_contests(arguments: argparse.Namespace) -> list[Contest]:
    text = read_text(arguments.servers)
    try:
        contests = parse_lineup(text)
    except ValueError as error:
        raise ValueError(f"{arguments.servers}: {error}") from error
    check_names(arguments.models or [], dict.fromkeys(c.model for c in contests), "model")
    check_names(arguments.ours or [], dict.fromkeys(c.ours.name for c in contests), "server")
    return [
        replace(contest, scale=arguments.scale or contest.scale)
        for contest in contests
        if contest.model in (arguments.models or [contest.model])
        and contest.ours.name in (arguments.ours or [contest.ours.name])
    ]


def describe_machine() -> str:
    name = re.search(r"model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} CPUs of {name[1] if name else platform.machine()}"


def open_results(path: Path, text: str) -> Results:
    digest = hashlib.sha256(text.encode()).hexdigest()
    fresh = Results(secrets.randbelow(10**9), digest, describe_machine())
    if not path.exists():
        return fresh
    saved = Results.read(path)
    if (saved.text_sha256, saved.machine) != (fresh.text_sha256, fresh.machine):
        raise ValueError(f"{path} is from another text or machine: name a new file with --results")
    return saved


def forget(results: Results, contests: list[Contest], arguments: argparse.Namespace) -> None:
    """Drops the chosen rows that failed or are to be redone."""
    ours = {(c.model, c.scale, c.ours.name) for c in contests}
    everyone = ours | {(c.model, c.scale, peer.name) for c in contests for peer in c.peers}
    redone = {"ours": ours, "all": everyone}.get(arguments.redo, set())
    results.records = [
        r
        for r in results.records
        if r.workload not in arguments.only
        or (r.model, r.scale, r.server) not in (everyone if r.outcome.error else redone)
    ]


def with_peers_at_hand(contest: Contest) -> Contest:
    absent = [peer for peer in contest.peers if not shutil.which(peer.command[0])]
    for peer in absent:
        print(f"{contest.model}: leaving out {peer.name}, as there is no {peer.command[0]}")
    return replace(contest, peers=tuple(peer for peer in contest.peers if peer not in absent))


def run(contests: list[Contest], arguments: argparse.Namespace) -> int:
    check_names(arguments.only, WORKLOADS, "workload")
    text = read_text(arguments.text)
    results = open_results(arguments.results, text)
    present = [with_peers_at_hand(contest) for contest in contests]
    forget(results, present, arguments)
    failures = 0
    for trial in missing_trials(
        present, arguments.only, results, arguments.rounds, arguments.cutoff, arguments.enough
    ):
        requests = WORKLOADS[trial.workload].draw(text, results.seed + trial.round, trial.scale)
        name = f"round {trial.round}, {trial.model}, {trial.workload}, {trial.server.name}"
        print(f"{name}: ", end="", flush=True)
        outcome = run_trial(trial, requests)
        print(f"failed: {outcome.error}" if outcome.error else f"{report.describe(outcome)} s")
        failures += outcome.status == "failed"
        results.add(trial, outcome)
        results.write(arguments.results)
    print(f"\n{report.markdown(contests, results)}")
    return 1 if failures else 0


def write_report(contests: list[Contest], arguments: argparse.Namespace) -> int:
    results = Results.read(arguments.results)
    if not any(report.standings(contest, results) for contest in contests):
        raise ValueError(f"{arguments.results} has no times for these servers at this scale")
    page = read_text(arguments.page) if arguments.page.exists() else ""
    page = report.put_between_markers(page, report.markdown(contests, results))
    arguments.page.write_text(page, encoding="utf-8")
    arguments.chart.write_text(chart.svg(contests, results), encoding="utf-8")
    print(f"wrote {arguments.page} and {arguments.chart}")
    return 0


def main() -> int:
    arguments = parse_arguments()
    # As an exception, the signal stops the running server too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command = run if arguments.command == "run" else write_report
        return command(chosen_contests(arguments), arguments)
    except (OSError, ValueError) as error:
        sys.exit(f"compare.py: error: {error}")
    except KeyboardInterrupt:
        sys.exit("\ninterrupted: run it again, without --redo, to resume")


if __name__ == "__main__":
    sys.exit(main())
