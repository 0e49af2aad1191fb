"""Each limit on a request can be set, and a request past it is told which one."""

import json
import re

import pytest

from api_client import CHAT, COMPLETIONS, HELLO, complete, error_of
from harness import ROOT, TINY_LLAMA, Server, wait_until

SHORTEST = '{"prompt":"a","max_tokens":1,"user":""}'
LOOP = "{%% for i in range(%d) %%}{%% endfor %%}a"

# For each flag: a low value, the most that it allows, and the request of a given size.
CASES = {
    "--max-body-bytes": (20_000, 20_000, lambda size: {"user": "x" * (size - len(SHORTEST))}),
    "--max-request-sequences": (6, 6, lambda size: {"n": size}),
    "--max-prompt-bytes": (300, 300, lambda size: {"prompt": "q" * size}),
    "--max-stop-strings": (3, 3, lambda size: {"stop": ["x"] * size}),
    "--max-bad-words": (4, 4, lambda size: {"bad_words": ["x"] * size}),
    "--max-phrase-bytes": (5, 5, lambda size: {"stop": "x" * size}),
    "--max-copied-bytes": (80, 10, lambda size: {"n": 2, "stop_token_ids": [7] * size}),
    "--max-reply-logprobs": (40, 10, lambda size: {"n": 2, "logprobs": 1, "max_tokens": size}),
    "--max-logprobs": (2, 2, lambda size: {"logprobs": size}),
    "--max-schema-bytes": (100, 88, lambda size: {"guided_json": {"const": "x" * size}}),
    "--max-grammar-bytes": (60, 49, lambda size: {"guided_grammar": f'root ::= "{"x" * size}"'}),
    "--max-regex-bytes": (9, 9, lambda size: {"guided_regex": "x" * size}),
}


@pytest.fixture(scope="module")
def strict():
    flags = [word for flag, (value, *_) in CASES.items() for word in (flag, value)]
    flags += ["--max-template-steps", 16_000, "--trust-request-chat-template"]
    with Server(TINY_LLAMA, *flags, "--max-json-depth", 8) as server:
        yield server


def send(server, fields):
    return server.http.post(COMPLETIONS, json={"prompt": "a", "max_tokens": 1} | fields)


@pytest.mark.parametrize("flag", CASES)
def test_a_limit_is_exact_and_named(strict, flag):
    _, most, request_of = CASES[flag]
    allowed = send(strict, request_of(most))
    assert allowed.status_code == 200, allowed.text
    status = 413 if flag == "--max-body-bytes" else 400
    assert flag in error_of(send(strict, request_of(most + 1)), status)["message"]


@pytest.mark.parametrize(
    ("fields", "flag"),
    [
        ({"prompt": ["a"] * 7}, "--max-request-sequences"),
        ({"prompt": ["a"] * 3, "best_of": 3}, "--max-request-sequences"),
        ({"guided_choice": ["x" * 30] * 4}, "--max-schema-bytes"),
        ({"guided_json": {"pattern": "x" * 10}}, "--max-regex-bytes"),
        ({"guided_grammar": "start: /xxxxxxxxxx/"}, "--max-regex-bytes"),
        ({"guided_json": {}, "guided_whitespace_pattern": " " * 10}, "--max-regex-bytes"),
        ({"user": [[[[[[[[]]]]]]]]}, "limit of 8 levels"),
    ],
)
def test_a_limit_holds_in_other_places(strict, fields, flag):
    assert flag in error_of(send(strict, fields))["message"]


def test_limits_can_be_raised(start_server):
    server = start_server(TINY_LLAMA, "--max-stop-strings", 1000, "--max-regex-bytes", "64K")
    assert send(server, {"stop": ["x"] * 1000, "guided_regex": "y" * 40_000}).status_code == 200


def test_the_depth_limit_is_exact_and_can_be_raised(strict, tiny_server, start_server):
    def nested(levels):
        return {"unknown": json.loads("[" * (levels - 1) + "]" * (levels - 1))}

    lenient = start_server(TINY_LLAMA, "--max-json-depth", 200)
    for server, most in [(strict, 8), (tiny_server, 128), (lenient, 200)]:
        assert send(server, nested(most)).status_code == 200
        assert f"limit of {most} levels" in error_of(send(server, nested(most + 1)))["message"]


def test_a_templates_work_is_limited(strict):
    def chat(turns):
        body = {"messages": HELLO, "max_tokens": 1, "chat_template": LOOP % turns}
        return strict.http.post(CHAT, json=body)

    assert chat(100).status_code == 200
    assert "--max-template-steps" in error_of(chat(2000))["message"]


def test_a_slow_compilation_is_given_up_and_holds_up_nobody(start_server):
    server = start_server(TINY_LLAMA, "--max-grammar-compile-time", 0.001)
    schema = {"properties": {f"p{i}": {"pattern": rf"^\w{{{i}}}$"} for i in range(300)}}
    assert (
        "--max-grammar-compile-time" in error_of(send(server, {"guided_json": schema}))["message"]
    )

    # Each goes on in the background, so the server takes only a few.
    def refusal():
        response = send(server, {"guided_json": schema})
        return response if response.status_code != 400 else None

    busy = wait_until(refusal, "a 503")
    assert "--max-grammar-compile-time" in error_of(busy, 503)["message"]
    assert busy.headers["retry-after"] == "1"
    assert complete(server, "a", max_tokens=1)["finish_reason"] == "length"
    wait_until(lambda: send(server, {"guided_regex": "("}).status_code == 400, "room", timeout=600)


def test_the_manual_lists_every_limit():
    options = (ROOT / "docs/options.md").read_text()
    section = options.partition("## Limits on a request")[2].partition("\n## ")[0]
    flags = set(re.findall(r"(?m)^\| `(--[a-z-]+)", section))
    manual = set(re.findall(r"`(--[a-z-]+)`", (ROOT / "docs/limits.md").read_text()))
    assert len(flags) > 10
    assert flags | CASES.keys() <= manual
    assert [flag for flag in manual if not re.search(rf"`{flag}[ `]", options)] == []
