import itertools
import json
import re
import socket
import threading

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from harness import SMOLLM, TINY_LLAMA, run_tokenmill

TOKENIZER = Tokenizer.from_file(str(TINY_LLAMA / "tokenizer.json"))
SHORT = "--num-prompts 6 --input-len 20 --output-len 5"


@pytest.fixture
def bench(tmp_path):
    """Runs `bench serve`. What it saved is the `result` of what it returns."""

    def run(server, flags, *more, model=TINY_LLAMA, env=None, status=0):
        path = tmp_path / "result.json"
        path.unlink(missing_ok=True)
        ran = run_tokenmill(
            *["bench", "serve", "--port", server.port, *(["--model", model] if model else [])],
            *["--save-result", "--save-detailed", "--result-filename", path, *flags.split(), *more],
            env={"OPENAI_API_KEY": None} | (env or {}),
        )
        assert ran.returncode == status, ran.stderr
        ran.result = json.loads(path.read_text()) if path.exists() else None
        return ran

    return run


def events(*payloads):
    return "".join(f"data: {json.dumps(payload)}\r\n\r\n" for payload in payloads)


def test_figures_follow_from_the_details(bench, tiny_server):
    flags = "--metric-percentiles 25,99.9 --goodput ttft:1e9 e2el:1e9 --max-concurrency 2"
    ran = bench(tiny_server, f"{SHORT} {flags} --metadata cores=2", model=None)
    result = ran.result
    assert (result["completed"], result["failed"], result["cores"]) == (6, 0, "2")
    assert (result["input_lens"], result["output_lens"]) == ([20] * 6, [5] * 6)
    assert (result["model_id"], result["request_rate"]) == (str(TINY_LLAMA), "inf")
    assert result["max_concurrent_requests"] == 2
    rates = {"request_throughput": 6, "request_goodput": 6, "output_throughput": 30}
    for key, count in (rates | {"total_token_throughput": 150}).items():
        assert result[key] == pytest.approx(count / result["duration"])

    first, decoding = np.array(result["ttfts"]), np.array(list(map(sum, result["itls"])))
    gaps = np.concatenate(result["itls"])
    times = {"ttft": first, "tpot": decoding / 4, "itl": gaps, "e2el": first + decoding}
    for name, seconds in times.items():
        figures = [result[f"{key}_{name}_ms"] for key in ("mean", "std", "median", "p25", "p99.9")]
        expected = [seconds.mean(), seconds.std(), *np.percentile(seconds, [50, 25, 99.9])]
        assert figures == pytest.approx(1000 * np.array(expected), abs=1e-9)
        assert f"{f'P99.9 {name.upper()} (ms):':<40} {figures[-1]:.2f}\n" in ran.stdout
    assert "Total generated tokens:                  30\n" in ran.stdout


def test_adapters_are_named_in_turn(bench, scripted):
    bench(scripted, f"{SHORT} --max-concurrency 1 --lora-modules sql legal --use-beam-search")
    assert [body["model"] for body in scripted.bodies] == ["sql", "legal"] * 3
    assert all(body["use_beam_search"] is True for body in scripted.bodies)


def test_chat_with_a_key(bench, start_server):
    server = start_server(TINY_LLAMA, "--api-key", "secret")
    flags = f"{SHORT} --backend openai-chat --logprobs 2 --base-url {server.url}/v1/"
    result = bench(server, f"{flags} --goodput ttft:0", env={"OPENAI_API_KEY": "secret"}).result
    assert (result["total_output_tokens"], result["request_goodput"]) == (30, 0)
    assert min(result["input_lens"]) > 20  # The server's count includes the template.
    refused = bench(server, flags, status=1)
    assert re.search("6 x HTTP 401: .*--api-key", refused.stdout)


def test_refused_requests_are_counted_and_explained(bench, start_server):
    server = start_server(TINY_LLAMA, "--max-model-len", 40)
    ran = bench(server, "--num-prompts 20 --input-len 36 --output-len 4 --random-range-ratio 0.25")
    result = ran.result
    failed = [bool(error) for error in result["errors"]]
    assert 0 < sum(failed) == result["failed"] == 20 - result["completed"] < 20
    fitting = [n for n, fails in zip(result["input_lens"], failed, strict=True) if not fails]
    assert result["total_input_tokens"] == sum(fitting)
    assert "HTTP 400: This model's maximum context length is 40 tokens" in ran.stdout


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (200, events({"choices": [{"text": "a"}]}), "the stream ended early"),
        (200, events({"error": {"message": "on fire"}}), "the stream reported an error: on fire"),
        (200, "data: {oops\n\n", "an event is not JSON: {oops"),
        (200, events([], {"choices": 3}), "the reply is not a stream of tokens"),
        (200, '{"choices": [{"text": "a"}]}', "the reply is not a stream of tokens"),
        (502, "Bad gateway", "HTTP 502: Bad gateway"),
    ],
)
def test_a_broken_reply_is_a_failure(bench, scripted, status, text, cause):
    scripted.answer = lambda body: (status, text)
    assert f"6 x {cause}" in bench(scripted, SHORT, status=1).stdout


def test_a_server_that_is_not_listening():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        ran = run_tokenmill("bench", "serve", "--port", port, "--ready-check-timeout-sec", 0.3)
    assert ran.returncode == 1
    assert f"error: http://127.0.0.1:{port}/v1/models: " in ran.stderr


def test_it_waits_for_the_server_and_warms_it_up(bench, scripted):
    good = scripted.answer
    scripted.answer = lambda body: good(body) if len(scripted.requests) > 1 else (503, "loading")
    result = bench(scripted, f"{SHORT} --ready-check-timeout-sec 60 --num-warmups 3").result
    assert (len(scripted.requests), result["completed"]) == (2 + 3 + 6, 6)


def test_the_streams_of_other_servers(bench, scripted):
    role = {"choices": [{"delta": {"role": "assistant", "content": None}}]}
    word = {"choices": [{"delta": {"content": " the mill"}}]}
    last = {"choices": [{"delta": {"content": "!"}, "finish_reason": "stop"}]}
    scripted.answer = lambda body: (200, ": ping\n\n" + events(role, word, last).rstrip())
    result = bench(scripted, f"{SHORT} --endpoint /v1/chat/completions").result
    assert result["generated_texts"] == [" the mill!"] * 6
    assert [len(gaps) for gaps in result["itls"]] == [1] * 6
    counted = TOKENIZER.encode(" the mill!", add_special_tokens=False)
    assert result["output_lens"] == [len(counted)] * 6

    scripted.answer = lambda body: (200, events(last | {"usage": {"completion_tokens": 77}}))
    assert bench(scripted, SHORT).result["output_lens"] == [77] * 6


def test_what_a_request_holds(bench, scripted, tmp_path):
    (tmp_path / "flags.yaml").write_text("top_k: 7\nnum-prompts: 1\nserved-model-name: mill\n")
    flags = f"--config {tmp_path}/flags.yaml --temperature=0.5 --random_output 3 --api-key k"
    bench(scripted, f"{flags} --extra-body.seed 4 --header X-Run=a=b --trust-remote-code")
    ((path, headers, body),) = scripted.requests
    assert path == "/v1/completions"
    assert (headers["Authorization"], headers["X-Run"]) == ("Bearer k", "a=b")
    assert len(TOKENIZER.encode(body.pop("prompt"))) == 1024
    assert body == {
        **{"model": "mill", "stream": True, "stream_options": {"include_usage": True}},
        **{"temperature": 0.5, "top_k": 7, "max_tokens": 3, "ignore_eos": True, "seed": 4},
    }


def test_requests_overlap_up_to_the_limit(bench, scripted):
    three, good = threading.Barrier(3, timeout=60), scripted.answer
    scripted.answer = lambda body: (three.wait(), good(body))[1]
    result = bench(scripted, f"{SHORT} --max-concurrency 3").result
    assert (result["completed"], result["max_concurrent_requests"]) == (6, 3)


def test_no_request_leaves_before_it_is_due(bench, scripted):
    result = bench(scripted, f"{SHORT} --request-rate 50 --burstiness inf").result
    assert all(sent >= (i + 0.999) / 50 for i, sent in enumerate(result["start_times"]))


@pytest.mark.parametrize("model", [TINY_LLAMA, SMOLLM], ids=["tiny", "smollm"])
def test_random_prompts_have_their_length_and_prefix(bench, scripted, model):
    is_tiny = model == TINY_LLAMA
    tokenizer = (
        TOKENIZER if is_tiny else Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    )
    flags = "--num-prompts 30 --max-concurrency 1 --random-prefix-len 50 --random-input-len 100"
    result = bench(scripted, f"{flags} --random-range-ratio 0.5", model=model).result
    prompts = [tuple(tokenizer.encode(body["prompt"]).ids) for body in scripted.bodies]
    assert list(map(len, prompts)) == result["input_lens"]
    assert 100 <= min(map(len, prompts)) < 130 < 170 < max(map(len, prompts)) <= 200
    assert (len({ids[:50] for ids in prompts}), len({ids[50:] for ids in prompts})) == (1, 30)


def test_the_seed_decides_the_prompts(bench, scripted):
    for seed in (1, 1, 2):
        bench(scripted, f"--num-prompts 1 --seed {seed}")
    assert scripted.bodies[0] == scripted.bodies[1] != scripted.bodies[2]


def test_prefix_repetition(bench, scripted):
    sizes = {"num-prefixes": 3, "prefix-len": 40, "suffix-len": 10, "output-len": 2}
    flags = " ".join(f"--prefix-repetition-{name} {size}" for name, size in sizes.items())
    bench(scripted, f"--dataset-name prefix_repetition --num-prompts 10 {flags}")
    prompts = sorted(TOKENIZER.encode(body["prompt"]).ids for body in scripted.bodies)
    assert {len(ids) for ids in prompts} == {50}
    groups = itertools.groupby(prompts, key=lambda ids: ids[:40])
    assert sorted(len(list(group)) for _, group in groups) == [3, 3, 4]
    assert {body["max_tokens"] for body in scripted.bodies} == {2}


def conversation(*turns):
    return {"conversations": [{"from": "someone", "value": turn} for turn in turns]}


FITTING = {"Where is the café?": "Behind the old mill.", "Who grinds the corn?": "The miller does."}
CONVERSATIONS = [
    *(conversation(*turns) for turns in FITTING.items()),
    conversation("Nobody answers this."),
    conversation("a", "The question is too short."),
    conversation("too long " * 1000, "The question is too long."),
    conversation(None, "There is no question."),
    {"id": 7},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("as_lines", [False, True])
def test_sharegpt(bench, scripted, tmp_path, encoding, as_lines):
    documents = CONVERSATIONS if as_lines else [CONVERSATIONS]
    path = tmp_path / "chats.json"
    path.write_text(
        "".join(json.dumps(d, ensure_ascii=False) + "\r\n" for d in documents), encoding
    )
    flags = f"--dataset-name sharegpt --dataset-path {path} --num-prompts 5"
    assert "prompts repeat" in bench(scripted, flags).stderr
    assert len(scripted.bodies) == 5
    assert {body["prompt"]: body["max_tokens"] for body in scripted.bodies} == {
        question: len(TOKENIZER.encode(answer)) for question, answer in FITTING.items()
    }
    assert (
        bench(scripted, f"{flags} --no-oversample --sharegpt-output-len 1").result["completed"] == 2
    )
    assert scripted.bodies[-1]["max_tokens"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"messages": []}]', 'has no entry like {"conversations"'),
        (json.dumps([conversation("a", "b")]), "a prompt must have 4 to 1024 tokens"),
        ("{}\n{", "Line 2"),
        ("", "chats.json"),
    ],
)
def test_a_useless_dataset_is_explained(bench, scripted, tmp_path, text, message):
    (tmp_path / "chats.json").write_text(text)
    assert message in bench(scripted, f"--dataset-path {tmp_path}/chats.json", status=1).stderr


def test_result_files(scripted, tmp_path):
    flags = ["bench", "serve", "--port", scripted.port, "--model", TINY_LLAMA, *SHORT.split()]
    run_tokenmill(*flags, "--save-result", "--result-dir", tmp_path / "new", "--request-rate", 900)
    (path,) = (tmp_path / "new").iterdir()
    assert re.fullmatch(r"openai-900\.0qps-tiny-llama-\d{8}-\d{6}\.json", path.name)
    path.write_text(path.read_text().rstrip())
    run_tokenmill(*flags, "--append-result", "--result-filename", path, "--label", "again")
    first, second = map(json.loads, path.read_text().splitlines())
    assert (first["label"], second["label"], "ttfts" in first) == (None, "again", False)

    ran = run_tokenmill(*flags, "--save-result", "--result-filename", tmp_path)
    assert "it is a folder" in ran.stderr
    assert len(scripted.requests) == 12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--num-promts 3", "did you mean --num-prompts?"),
        ("--request-rate 0", "--request-rate must be at least"),
        ("--burstiness nan", "--burstiness must be a number"),
        ("--metric-percentiles 50,101", "--metric-percentiles must be at most 100"),
        ("--percentile-metrics ttft,tbt", "choose from ttft, tpot, itl, e2el"),
        ("--goodput ttft=3", "--goodput takes words like KEY:VALUE"),
        ("--dataset-name sharegpt", "needs --dataset-path"),
        ("--dataset-name random --dataset-path x", "read only by --dataset-name sharegpt"),
        ("--dataset-name sonnet", "--dataset-name sonnet is not supported"),
        ("--random-range-ratio 1", "must be below 1"),
        ("--base-url 127.0.0.1", "must begin with http://"),
        ("--profile", "is not supported"),
    ],
)
def test_bad_flags(bench, scripted, flags, message):
    assert message in bench(scripted, flags, status=2).stderr
