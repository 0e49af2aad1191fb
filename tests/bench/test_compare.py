import json
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from comparison import chart, report
from comparison.lineup import Contest, Server, parse_lineup
from comparison.results import Outcome, Results, Trial
from comparison.schedule import missing_trials
from comparison.trial import run_trial
from comparison.workloads import WORKLOADS, Request
from harness import ROOT, TINY_LLAMA, TOKENMILL, environment

TEXT = " ".join(f"mill {number} turns" for number in range(5000))
OURS, SLOW, FAST, CRAWLING = (Server(name, (name,)) for name in ("ours", "slow", "fast", "a<b"))
CONTEST = Contest("model", 1, OURS, (SLOW, FAST, CRAWLING))
SECONDS = {"ours": [2, 9, 3], "slow": [10], "fast": [4, 6, 7], "a<b": [100]}


def play(results, contest=CONTEST, trials=None, **limits):
    """Runs the schedule with the times of SECONDS, and returns what it asked for."""
    asked = []
    for trial in missing_trials([contest], ["chat"], results, rounds=3, cutoff=1.5, **limits):
        seconds = SECONDS[trial.server.name][(trial.round - 1) % len(SECONDS[trial.server.name])]
        is_late = trial.limit and seconds > trial.limit
        results.add(
            trial, Outcome("stopped", trial.limit) if is_late else Outcome("finished", seconds)
        )
        asked.append((trial.round, trial.server.name, trial.limit))
        if len(asked) == trials:
            break
    return asked


@pytest.fixture
def results():
    return Results(seed=1, text_sha256="", machine="a test")


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
@pytest.mark.parametrize("scale", [1, 0.25])
def test_requests_have_the_workloads_shape(workload, scale):
    for seed in range(10):
        requests = workload.draw(TEXT, seed, scale)
        assert requests == workload.draw(TEXT, seed, scale) != workload.draw(TEXT, seed + 1, scale)
        assert len(requests) == workload.requests
        shared = round(workload.shared_tokens * scale * 3.9)
        assert len({request.prompt[:shared] for request in requests}) == 1
        for request in requests:
            own = (len(request.prompt) - shared) / 3.9
            for got, mean in (
                (own, workload.own_tokens),
                (request.output_tokens, workload.output_tokens),
            ):
                assert abs(got - mean * scale) <= mean * scale / 4 + 1
            assert len(request.prompt) / 3.2 + request.output_tokens < workload.context(scale)


def test_the_example_file_gives_complete_commands():
    contests = parse_lineup((ROOT / "bench/servers.example.toml").read_text())
    assert [contest.scale for contest in contests] == [1] * 4 + [0.25] * 5
    _, peer = contests[5].peers
    command = " ".join(peer.arguments(port=81, clients=4, context=512))
    assert "1.7B-Instruct-q6_k.gguf --host 127.0.0.1 --port 81 -t 2 -np 4 -c 2048" in command


@pytest.mark.parametrize(
    ("server", "model", "message"),
    [
        ("command = 'x {prot}'", "", "unknown placeholder 'prot'"),
        ("command = 'x'\nagainst = ['b']", "", "unknown server 'b'"),
        ("comand = 'x'", "", "unknown key in a, 'comand'"),
        ("", "", "a needs 'command'"),
        ("command = 'x'", "scale = '1'", "'scale' in m has the wrong type"),
        ("command = 'x'", "leave_out = {a = ['lung']}", "unknown workload 'lung'"),
    ],
)
def test_a_faulty_file_is_explained(server, model, message):
    with pytest.raises(ValueError, match=message):
        parse_lineup(f"[servers.a]\n{server}\n[models.m]\nours = ['a']\n{model}")


def test_only_the_fastest_peer_is_repeated(results):
    assert play(results) == [
        *[(1, "ours", None), (1, "slow", None), (1, "fast", 15), (1, "a<b", 6)],
        *[(2, "fast", None), (2, "ours", None), (3, "ours", None), (3, "fast", None)],
    ]
    assert play(results) == []


@pytest.mark.parametrize("trials", range(1, 8))
def test_a_resumed_run_does_the_rest(results, trials, tmp_path):
    whole = play(replace(results, records=[]))
    before = play(results, trials=trials)
    results.write(tmp_path / "results.json")
    assert before + play(Results.read(tmp_path / "results.json")) == whole


def test_times_of_another_command_do_not_count(results):
    play(results)
    changed = replace(CONTEST, ours=Server("ours", ("ours", "--flag")))
    assert play(results, changed) == [(number, "ours", None) for number in (1, 2, 3)]


def test_a_stopped_peer_gets_another_try_once_the_leader_is_gone(results):
    play(results)
    assert play(results, replace(CONTEST, peers=(SLOW, CRAWLING)))[0] == (1, "a<b", 15)


def test_the_report_has_medians_and_every_peer(results):
    contest = replace(CONTEST, peers=(replace(SLOW, left_out={"chat"}), FAST, CRAWLING))
    play(results, contest)
    text = report.markdown([contest], results)
    assert "| ours | chat | 3.00 | fast | 6.00 | **2.00x** | 2.00, 0.67, 2.33 |" in text
    assert "| a<b | not timed | not timed | over 6.00 |" in text
    assert "| slow | not timed | not timed | not timed |" in text
    drawing = ElementTree.fromstring(chart.svg([contest], results))
    assert {"chat", "2.00x", "3.00 s vs 6.00 s, fast"} <= set(drawing.itertext())


def test_a_peer_that_is_far_enough_behind_is_stopped_and_gives_a_bound(results):
    contest = replace(CONTEST, peers=(SLOW, CRAWLING))
    assert play(results, contest, enough=3) == [
        *[(1, "ours", None), (1, "slow", 6), (1, "a<b", 6)],
        *[(2, "slow", 6), (2, "ours", None), (3, "ours", None), (3, "slow", 9)],
    ]
    assert play(results, contest, enough=3) == []
    row = "| ours | chat | 3.00 | slow | over 6.00 | **over 3.00x** | 3.00, 0.67, 3.00 |"
    assert row in report.markdown([contest], results)
    assert "over 3.00x" in ElementTree.fromstring(chart.svg([contest], results)).itertext()
    assert play(results, contest)[0] == (1, "slow", None)


def test_only_the_marked_part_of_a_page_changes():
    page = report.put_between_markers("# Title\n", "old") + "After\n"
    expected = f"# Title\n\n{report.BEGIN}\nnew\n{report.END}\nAfter\n"
    assert report.put_between_markers(page, "new") == expected
    with pytest.raises(ValueError, match="the page needs"):
        report.put_between_markers(report.BEGIN, "new")


def tiny_trial(*flags, limit=None):
    command = (
        TOKENMILL,
        "serve",
        TINY_LLAMA,
        "--host",
        "127.0.0.1",
        "--port",
        "{port}",
        "--enforce-eager",
        *flags,
    )
    return Trial("tiny", 1, "single", 1, Server("tiny", tuple(map(str, command))), limit)


def test_a_server_that_generates_too_little_fails():
    trial = tiny_trial("--override-generation-config", '{"max_new_tokens": 5}')
    outcome = run_trial(trial, [Request("Hello", 9)])
    assert outcome.status == "failed"
    assert "generated 5 tokens instead of 9" in outcome.error


def test_a_server_that_does_not_start_fails_with_its_log():
    outcome = run_trial(tiny_trial("--no-such-flag"), [Request("Hello", 9)])
    assert "exited with status 2" in outcome.error
    assert "unknown option --no-such-flag" in outcome.error


def test_a_server_is_stopped_at_its_limit():
    outcome = run_trial(tiny_trial(limit=1e-6), [Request("Hello", 100)] * 1000)
    assert (outcome.status, outcome.seconds) == ("stopped", 1e-6)
    assert outcome.peak_megabytes > 1


def test_a_ratio_divides_only_times_of_one_round():
    standing = report.Standing("chat", 5, "fast", 10, (1.4, 2.0, 1.5), peer_was_stopped=False)
    assert standing.ratio == 1.5


def test_the_peak_of_a_stopped_server_is_a_lower_bound():
    stopped, finished = (Outcome(status, peak_megabytes=900) for status in ["stopped", "finished"])
    assert report.describe_peak([stopped]) == "over 900"
    assert report.describe_peak([finished, replace(stopped, peak_megabytes=800)]) == "900"
    assert report.describe_peak([Outcome("failed")]) == report.describe_peak([]) == "not timed"


def test_a_whole_comparison(tmp_path):
    serve = f"'{TOKENMILL}' serve '{TINY_LLAMA}' --host 127.0.0.1 --port {{port}}"
    (tmp_path / "servers.toml").write_text(
        f"""
        models.tiny = {{ scale = 0.02, ours = ["ours"] }}
        servers.ours = {{ command = "{serve}", against = ["twin", "absent"] }}
        servers.twin.command = "{serve} --max-num-seqs {{clients}}"
        servers.absent.command = "{tmp_path}/absent"
        """,
        encoding="utf-16",
    )
    (tmp_path / "text").write_text(TEXT)

    def compare(command, *flags):
        script = [sys.executable, ROOT / "bench/compare.py", command, "servers.toml"]
        arguments = [*script, "--results", "results.json", *flags]
        return subprocess.check_output(arguments, cwd=tmp_path, env=environment(), text=True)

    flags = ("--text", "text", "--only", "single,shared-prefix", "--rounds", "2")
    assert "leaving out absent" in compare("run", *flags)
    records = json.loads((tmp_path / "results.json").read_text())["records"]
    assert [record["server"] for record in records] == ["ours", "twin"] * 2 + ["twin", "ours"] * 2
    for one, other in zip(records[::2], records[1::2], strict=True):
        assert one["outcome"]["peak_megabytes"] > 1
        assert one["outcome"]["prompt_tokens"] == other["outcome"]["prompt_tokens"] > 0

    again = compare("run", *flags, "--redo", "ours")
    assert (again.count("ours: "), again.count("twin: ")) == (4, 0)
    compare("report", "--page", "page.md", "--chart", "chart.svg")
    assert len(re.findall(r"x\*\* \| [\d.]+, [\d.]+ \|", (tmp_path / "page.md").read_text())) == 2
    assert "shared-prefix" in ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
