"""What has been measured so far, kept in a JSON file so that a run can be resumed."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from comparison.lineup import Contest, Server


@dataclass(frozen=True)
class Trial:
    """One start of one server, for one workload."""

    model: str
    scale: float
    workload: str
    round: int
    server: Server
    limit: float | None = None  # The seconds after which it is stopped.


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "stopped", "failed"]
    seconds: float = 0
    first_token_seconds: float = 0  # From the start of the process.
    peak_megabytes: float = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    error: str = ""


@dataclass(frozen=True)
class Record:
    model: str
    scale: float
    workload: str
    round: int
    server: str
    command: list[str]
    outcome: Outcome


@dataclass
class Results:
    seed: int  # Round N uses seed + N, for every server.
    text_sha256: str
    machine: str
    records: list[Record] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            saved = json.loads(path.read_bytes())
            records = [Record(**r | {"outcome": Outcome(**r["outcome"])}) for r in saved["records"]]
            return cls(**saved | {"records": records})
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold results of compare.py: {error}") from error

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    def add(self, trial: Trial, outcome: Outcome) -> None:
        where = (trial.model, trial.scale, trial.workload, trial.round)
        self.records.append(Record(*where, trial.server.name, list(trial.server.command), outcome))

    def outcomes(self, contest: Contest, server: Server, workload: str) -> dict[int, Outcome]:
        """The latest of each round. Those of another scale or command line do not count."""
        wanted = (contest.model, contest.scale, workload, server.name, server.command)
        return {
            r.round: r.outcome
            for r in self.records
            if (r.model, r.scale, r.workload, r.server, tuple(r.command)) == wanted
        }

    def times(self, contest: Contest, server: Server, workload: str) -> dict[int, float]:
        """By round. That of a stopped server is a lower bound."""
        outcomes = self.outcomes(contest, server, workload)
        return {number: o.seconds for number, o in outcomes.items() if o.status != "failed"}

    def was_stopped(self, contest: Contest, server: Server, workload: str, number: int) -> bool:
        outcome = self.outcomes(contest, server, workload).get(number)
        return outcome is not None and outcome.status == "stopped"

    def fastest_peer(self, contest: Contest, workload: str) -> Server | None:
        """By the first round, as only there all peers had the same requests."""

        def rank(peer: Server) -> tuple[float, bool]:
            seconds = self.times(contest, peer, workload)[1]
            return seconds, self.was_stopped(contest, peer, workload, 1)

        timed = [peer for peer in contest.peers if 1 in self.times(contest, peer, workload)]
        return min(timed, key=rank, default=None)
