"""Decides which trial comes next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import inf

from comparison.lineup import Contest, Server
from comparison.results import Results, Trial


@dataclass(frozen=True)
class Heat:
    """One contest on one workload. Its methods yield servers, each with a time limit."""

    contest: Contest
    workload: str
    results: Results

    def best_finished_peer_time(self) -> float:
        firsts = (
            self.results.outcomes(self.contest, peer, self.workload).get(1)
            for peer in self.contest.peers
        )
        return min((o.seconds for o in firsts if o and o.status == "finished"), default=inf)

    def our_latest_time(self) -> float:
        times = self.results.times(self.contest, self.contest.ours, self.workload)
        return times[max(times)] if times else inf

    def lacks(self, server: Server, number: int) -> bool:
        return number not in self.results.outcomes(self.contest, server, self.workload)

    def first_round(self, cutoff: float, enough: float) -> Iterator[tuple[Server, float]]:
        """Ours and every peer."""
        if self.lacks(self.contest.ours, 1):
            yield self.contest.ours, inf
        ours = self.results.times(self.contest, self.contest.ours, self.workload).get(1, inf)
        for peer in self.contest.peers:
            best = self.best_finished_peer_time()
            earlier = self.results.outcomes(self.contest, peer, self.workload).get(1)
            # It may have been stopped for a time that has since been dropped or measured again.
            if not earlier or (
                earlier.status == "stopped" and earlier.seconds < min(best, ours * enough)
            ):
                yield peer, min(best * cutoff, ours * enough)

    def later_round(self, number: int, enough: float) -> Iterator[tuple[Server, float]]:
        """Ours and the fastest peer, which take turns at going first."""
        ours = self.contest.ours
        pair = [ours, self.results.fastest_peer(self.contest, self.workload)]
        for server in pair if number % 2 else reversed(pair):
            if server and self.lacks(server, number):
                yield server, inf if server == ours else self.our_latest_time() * enough


def missing_trials(
    contests: Sequence[Contest],
    workloads: Sequence[str],
    results: Results,
    rounds: int,
    cutoff: float,
    enough: float = inf,
) -> Iterator[Trial]:
    """Add each trial's outcome to `results` before asking for the next, which depends on it."""
    for number, contest, workload in product(range(1, rounds + 1), contests, workloads):
        if workload in contest.ours.left_out:
            continue
        heat = Heat(contest, workload, results)
        entrants = (
            heat.first_round(cutoff, enough) if number == 1 else heat.later_round(number, enough)
        )
        for server, seconds in entrants:
            if workload not in server.left_out:
                limit = None if seconds == inf else seconds
                yield Trial(contest.model, contest.scale, workload, number, server, limit)
