"""Turns results into the tables of docs/performance.md."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from comparison.lineup import Contest, Server
from comparison.results import Outcome, Results
from comparison.workloads import WORKLOADS

BEGIN = "<!-- compare.py: begin -->"
END = "<!-- compare.py: end -->"
NOT_TIMED = "not timed"


@dataclass(frozen=True)
class Standing:
    """Medians over the rounds that both sides ran."""

    workload: str
    our_seconds: float
    peer: str
    peer_seconds: float
    ratios: tuple[float, ...]  # Of each round.
    peer_was_stopped: bool  # Its time and the ratio are then lower bounds.

    @property
    def ratio(self) -> float:
        """A host's speed drifts, so only times of one round are divided by each other."""
        return median(self.ratios)

    @property
    def bound(self) -> str:
        """What to write before the peer's time and the ratio."""
        return "over " if self.peer_was_stopped else ""


def standings(contest: Contest, results: Results) -> list[Standing]:
    found = []
    for workload in WORKLOADS:
        if not (peer := results.fastest_peer(contest, workload)):
            continue
        ours, theirs = (results.times(contest, side, workload) for side in (contest.ours, peer))
        if rounds := ours.keys() & theirs.keys():
            our_seconds, peer_seconds = (median(t[n] for n in rounds) for t in (ours, theirs))
            stopped = any(results.was_stopped(contest, peer, workload, n) for n in rounds)
            ratios = tuple(theirs[n] / ours[n] for n in sorted(rounds))
            found.append(Standing(workload, our_seconds, peer.name, peer_seconds, ratios, stopped))
    return found


def format_seconds(seconds: float) -> str:
    return f"{seconds:.{2 if seconds < 10 else 1}f}"


def describe(outcome: Outcome | None) -> str:
    if outcome is None:
        return NOT_TIMED
    seconds = format_seconds(outcome.seconds)
    return {"finished": seconds, "stopped": f"over {seconds}", "failed": "failed"}[outcome.status]


def describe_peak(outcomes: Iterable[Outcome]) -> str:
    """A server that was stopped might have gone on to take more."""
    largest = max(outcomes, key=lambda outcome: outcome.peak_megabytes, default=None)
    if largest is None or not largest.peak_megabytes:
        return NOT_TIMED
    return f"{'over ' if largest.status == 'stopped' else ''}{largest.peak_megabytes:,.0f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in [headings, *rows]]
    lines.insert(1, "|-" * len(headings) + "|")
    return "\n".join(lines)


def ratio_table(contests: Sequence[Contest], results: Results) -> str:
    rows = [
        (
            contest.ours.name,
            standing.workload,
            format_seconds(standing.our_seconds),
            standing.peer,
            standing.bound + format_seconds(standing.peer_seconds),
            f"**{standing.bound}{standing.ratio:.2f}x**",
            ", ".join(f"{ratio:.2f}" for ratio in standing.ratios),
        )
        for contest in contests
        for standing in standings(contest, results)
    ]
    headings = ("Ours", "Workload", "Seconds", "Fastest peer", "Its seconds", "Ratio", "By round")
    return table(headings, rows)


def server_row(contest: Contest, server: Server, results: Results) -> list[str]:
    outcomes = {name: results.outcomes(contest, server, name) for name in WORKLOADS}
    every = [outcome for rounds in outcomes.values() for outcome in rounds.values()]
    starts = [outcome.first_token_seconds for outcome in every if outcome.status != "failed"]
    return [
        server.name,
        *(describe(rounds.get(1)) for rounds in outcomes.values()),
        format_seconds(median(starts)) if starts else NOT_TIMED,
        describe_peak(outcomes["single"].values()),
    ]


def server_table(contests: Sequence[Contest], results: Results) -> str:
    rows = {
        server.name: server_row(contest, server, results)
        for contest in contests
        for server in (contest.ours, *contest.peers)
    }
    return table(("Server", *WORKLOADS, "Start to first token", "Peak MB"), rows.values())


def markdown(contests: Sequence[Contest], results: Results) -> str:
    parts = [f"Measured on {results.machine}. Seconds and ratios are medians of the rounds."]
    for model in dict.fromkeys(contest.model for contest in contests):
        own = [contest for contest in contests if contest.model == model]
        scale = own[0].scale
        parts += [
            f"### {model}" + ("" if scale == 1 else f", lengths scaled by {scale:g}"),
            ratio_table(own, results),
            "Every server's seconds in the first round, and its peak memory during `single`:",
            server_table(own, results),
        ]
    return "\n\n".join(parts)


def put_between_markers(page: str, text: str) -> str:
    """A page without markers gets them at its end."""
    if BEGIN not in page and END not in page:
        page = f"{page.rstrip()}\n\n{BEGIN}\n{END}\n".lstrip()
    before, _, rest = page.partition(BEGIN)
    if END not in rest:
        raise ValueError(f"the page needs {BEGIN} and, after it, {END}")
    return f"{before}{BEGIN}\n{text}\n{rest[rest.index(END) :]}"
