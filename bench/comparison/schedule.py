"""Decides which trial comes next."""

from collections.abc import Iterator, Sequence
from itertools import product

from comparison.lineup import Contest, Server
from comparison.results import Results, Trial


def first_round(
    contest: Contest, workload: str, results: Results, cutoff: float
) -> Iterator[tuple[Server, float | None]]:
    """Ours and every peer, each with its time limit."""
    if 1 not in results.outcomes(contest, contest.ours, workload):
        yield contest.ours, None
    for peer in contest.peers:
        leader = results.fastest_peer(contest, workload)
        best = results.times(contest, leader, workload)[1] if leader else None
        earlier = results.outcomes(contest, peer, workload).get(1)
        # It may have been stopped for a leader that has since been dropped or measured again.
        if not earlier or (earlier.status == "stopped" and (not best or earlier.seconds < best)):
            yield peer, best and best * cutoff


def later_round(
    contest: Contest, workload: str, results: Results, number: int
) -> Iterator[tuple[Server, None]]:
    """Ours and the fastest peer, which take turns at going first."""
    pair = [contest.ours, results.fastest_peer(contest, workload)]
    for server in pair if number % 2 else reversed(pair):
        if server and number not in results.outcomes(contest, server, workload):
            yield server, None


def missing_trials(
    contests: Sequence[Contest],
    workloads: Sequence[str],
    results: Results,
    rounds: int,
    cutoff: float,
) -> Iterator[Trial]:
    """Add each trial's outcome to `results` before asking for the next, which depends on it."""
    for number, contest, workload in product(range(1, rounds + 1), contests, workloads):
        if workload in contest.ours.left_out:
            continue
        entrants = (
            first_round(contest, workload, results, cutoff)
            if number == 1
            else later_round(contest, workload, results, number)
        )
        for server, limit in entrants:
            if workload not in server.left_out:
                yield Trial(contest.model, contest.scale, workload, number, server, limit)
