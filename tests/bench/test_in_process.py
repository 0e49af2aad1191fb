import contextlib
import json
import os
import subprocess

import numpy as np
import pytest

from harness import TINY_LLAMA, TOKENMILL, environment, run_tokenmill


def bench(command, flags, *more):
    return run_tokenmill("bench", command, "--model", TINY_LLAMA, *flags.split(), *more)


def test_latency(tmp_path):
    flags = "--input-len 8 --output-len 4 --batch-size 2 --num-iters-warmup 1 --num-iters 5 -q int8"
    ran = bench("latency", flags, "--output-json", tmp_path / "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    latencies = result["latencies"]
    assert len(latencies) == 5
    assert result["avg_latency"] == pytest.approx(np.mean(latencies))
    expected = {str(p): np.percentile(latencies, p) for p in (10, 25, 50, 75, 90, 99)}
    assert result["percentiles"] == pytest.approx(expected)
    words = ran.stdout.splitlines()[-1].split()
    assert (words[0], float(words[3])) == ("99%", result["percentiles"]["99"])


@pytest.mark.parametrize("search", ["--no-use-beam-search", "--use-beam-search"])
def test_throughput(tmp_path, search):
    flags = "--num-prompts 7 --input-len 20 --prefix-len 10 --output-len 50 --n 2 --max-num-seqs 3"
    ran = bench("throughput", flags, search, "--output-json", tmp_path / "result.json")
    assert "Total num prompt tokens:  210\nTotal num output tokens:  700\n" in ran.stdout
    result = json.loads((tmp_path / "result.json").read_text())
    seconds = result.pop("elapsed_time")
    rates = {"requests_per_second": 7 / seconds, "tokens_per_second": 910 / seconds}
    assert result == pytest.approx({"num_requests": 7, "total_num_tokens": 910} | rates)


@pytest.mark.parametrize("command", ["latency", "throughput"])
def test_the_engines_flags_hold(command, tmp_path):
    (tmp_path / "flags.yaml").write_text("max_model_len: 32\ninput-len: 30\n")
    ran = bench(command, "--output-len 3 --config", tmp_path / "flags.yaml")
    assert ran.returncode == 1
    assert "maximum context length is 32 tokens. However, you requested 33" in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ("", 2, "Usage: tokenmill bench"),
        ("sweep", 2, "unknown benchmark 'sweep'"),
        ("latency", 2, "no model is given"),
        ("latency --model x --profile", 2, "profiler is not supported"),
        ("latency --help", 0, "Prompts in the batch. Default: 8"),
        ("throughput --help=quant", 0, "--quantization"),
        ("serve --help", 0, "--max-concurrency N"),
    ],
)
def test_usage(arguments, status, text):
    ran = run_tokenmill("bench", *arguments.split())
    assert ran.returncode == status
    assert text in ran.stdout + ran.stderr


@pytest.mark.parametrize("disabled", [False, True])
def test_a_terminal_gets_a_progress_bar(disabled):
    ours, theirs = os.openpty()
    flags = ["--num-prompts", "3", "--input-len", "4", *["--disable-tqdm"] * disabled]
    command = [TOKENMILL, "bench", "throughput", TINY_LLAMA, *flags]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env=environment()) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # A terminal ends in an error.
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert process.returncode == 0
    assert (b"[####################] 100% of 3" in shown) != disabled
