"""Short runs of the scripts that show how a server bears load."""

import re
import subprocess
import sys

import pytest

from harness import ROOT, TINY_LLAMA, TOKENMILL, environment
from soaking.client import FaultError, answer_in


def run(script, *arguments):
    command = [sys.executable, ROOT / "bench" / script, "--program", TOKENMILL, *arguments]
    return subprocess.check_output(
        list(map(str, command)), env=environment(), text=True, timeout=600
    )


def test_a_short_soak_passes_and_2000_streams_are_held():
    sizes = ["--minutes", 0, "--requests", 500, "--clients", 64, "--variety", 100, "--pages", 64]
    report = run("soak.py", *sizes)
    assert re.search(r"512 requests .* abandoned, .* answered, .* malformed", report)
    assert re.search(r"through [1-9]\d* preemptions", report)
    assert "2000 streams were open at once" in report


def test_the_soak_tells_answers_apart_but_not_their_chunks():
    def events(*choices):
        return answer_in(b"".join(b'data: {"choices": [%s]}\n\n' % choice for choice in choices))

    whole = events(b'{"index": 1, "text": "ab", "logprobs": {"token_logprobs": [-0.5, -1]}}')
    first = b'{"index": 1, "text": "a", "logprobs": {"token_logprobs": [-0.5]}}'
    second = b'{"index": 1, "text": "b", "logprobs": {"token_logprobs": [-1]}}'
    assert events(first, second) == whole
    for old, new in [(b"-1", b"-1.0000001"), (b'"b"', b'"c"'), (b": 1", b": 0")]:
        assert events(first, second.replace(old, new)) != whole
    with pytest.raises(FaultError):
        answer_in(b'data: {"error": {"code": 500}}\n\n')


def test_a_full_cache_stays_within_the_memory_limit():
    sizes = ["--limit", 200, "--prompt-tokens", 400, "--kv-cache-dtype", "float32"]
    assert re.search(r"cache (9\d|100)% full", run("memory_limit.py", TINY_LLAMA, *sizes))


def test_scaling_reports_a_ratio_for_each_case():
    table = run("scaling.py", "--rounds", 1, "--scale", 0.05)
    assert len(re.findall(r"(?m)\| [\d.]+ \|$", table)) == 7
