"""Speculation changes no reply, and shows in the metrics."""

import json
import subprocess

import pytest

from api_client import (
    COMPLETIONS,
    NO_SPECULATION,
    joined_text,
    metric,
    metric_samples,
    post,
    stream,
)
from harness import ROOT, TINY_LLAMA, TOKENMILL, Server, environment, run_tokenmill

# With so few tokens to choose from, the output soon repeats itself.
BODY = {"prompt": "The mill turns", "max_tokens": 60, "logprobs": 2, "seed": 3}
BODY |= {"allowed_token_ids": [100, 110, 300, 310]}


@pytest.fixture(scope="module")
def plain():
    with Server(TINY_LLAMA, *NO_SPECULATION) as server:
        yield server


def reply(server, **fields):
    answer = post(server, COMPLETIONS, **BODY | fields)
    return answer["choices"], answer["usage"]["completion_tokens"]


@pytest.mark.parametrize(
    "method", [{"method": "ngram"}, {"model": str(TINY_LLAMA), "quantization": "mxfp6"}]
)
def test_replies_are_those_of_a_server_that_does_not_speculate(start_server, plain, method):
    config = method | {"num_speculative_tokens": 5, "adaptive": False}
    server = start_server(TINY_LLAMA, "--speculative-config", json.dumps(config))
    for fields in [{"temperature": 0}, {"temperature": 1, "n": 2, "frequency_penalty": 0.2}]:
        expected = reply(plain, **fields)
        text = expected[0][0]["text"]
        assert reply(server, **fields) == expected
        assert joined_text(stream(server, COMPLETIONS, **BODY | fields)) == text
        for start in range(10, 40, 3):
            stopped = fields | {"stop": text[start : start + 9]}
            assert reply(server, **stopped) == reply(plain, **stopped)

    name = "spec_decode_num_{}_total".format
    by_place = [metric(server, name("accepted_tokens_per_pos"), position=str(i)) for i in range(5)]
    assert by_place == sorted(by_place, reverse=True)
    assert 0 < by_place[0] <= metric(server, name("drafts"))
    accepted = metric(server, name("accepted_tokens"))
    assert sum(by_place) == accepted < metric(server, name("draft_tokens"))
    assert not any("spec_decode" in sample.name for sample in metric_samples(plain))


def test_the_benchmark_reports_every_task():
    program = TOKENMILL.with_name("speculation_speed")
    command = [program, ROOT / "bench/speculation_tasks.json", "8", TINY_LLAMA, "-q", "int8"]
    command += ["--speculative-config", json.dumps({"model": str(TINY_LLAMA)})]
    result = subprocess.run(command, capture_output=True, text=True, env=environment(), check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("| greedy |") == result.stdout.count("| sampled |") == 2


def test_compile_packs_the_draft_model_too(tmp_path):
    cache = ["--weight-cache-dir", tmp_path]
    config = json.dumps({"model": str(TINY_LLAMA), "quantization": "mxfp6"})
    result = run_tokenmill("compile", TINY_LLAMA, "-q", "int8", "-sc", config, *cache)
    assert result.returncode == 0, result.stderr
    listing = run_tokenmill("cache", "list", *cache).stdout
    assert "tiny-llama, int8" in listing
    assert "tiny-llama, mxfp6" in listing
