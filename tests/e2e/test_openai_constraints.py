"""Every spelling of a constraint, and text that one forces on the model."""

import json
import random
import re

import pytest

from api_client import (
    COMPLETIONS,
    INPUTS,
    complete,
    joined_text,
    post,
    stream,
    text_of,
)
from harness import TINY_LLAMA

SCHEMA = {"type": "object", "properties": {"lit": {"type": "boolean"}}, "required": ["lit"]}
LIT = r'\s*\{\s*"lit"\s*:\s*(true|false)\s*\}\s*'
EBNF = 'root ::= "owl" [0-9] [0-9]'
TAG = {
    "type": "structural_tag",
    "structures": [{"begin": "X<", "schema": {"const": 7}, "end": ">"}],
    "triggers": ["X"],
}
AS_FORMAT = {"type": "json_schema", "json_schema": {"name": "lamp", "schema": SCHEMA}}

SPELLINGS = [
    ({"guided_json": SCHEMA}, LIT),
    ({"guided_json": json.dumps(SCHEMA)}, LIT),
    ({"guided_json": SCHEMA, "guided_decoding_backend": "outlines"}, LIT),
    ({"structured_outputs": {"json": SCHEMA}}, LIT),
    ({"response_format": AS_FORMAT}, LIT),
    ({"response_format": AS_FORMAT, "guided_json": SCHEMA}, LIT),
    ({"response_format": {"type": "json_object"}, "guided_json": SCHEMA}, LIT),
    (
        {"structured_outputs": {"json": SCHEMA, "disable_any_whitespace": True}},
        r'\{"lit": ?(true|false)\}',
    ),
    ({"guided_regex": "[a-c]{5}"}, "[a-c]{5}"),
    ({"structured_outputs": {"regex": "[a-c]{5}"}}, "[a-c]{5}"),
    ({"guided_choice": ["tin", "a|b"]}, r"tin|a\|b"),
    ({"structured_outputs": {"choice": ["tin", "cup"]}}, "tin|cup"),
    ({"guided_grammar": EBNF}, r"owl\d\d"),
    ({"guided_grammar": 'start: "owl" /[0-9]{2}/'}, r"owl\d\d"),
    ({"structured_outputs": {"grammar": EBNF}}, r"owl\d\d"),
]


def token_of(server, text):
    (token,) = post(server, "/tokenize", prompt=text)["tokens"]
    return token


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize(("fields", "pattern"), SPELLINGS)
def test_each_spelling_holds_every_choice(tiny_server, path, fields, pattern):
    reply = post(tiny_server, path, **INPUTS[path], **fields, n=3, seed=1, max_tokens=400)
    for choice in reply["choices"]:
        assert re.fullmatch(pattern, text_of(choice))
        assert choice["finish_reason"] == "stop"


@pytest.mark.parametrize(
    "fields",
    [{"response_format": {"type": "json_object"}}, {"structured_outputs": {"json_object": True}}],
)
def test_json_mode_gives_an_object(tiny_server, fields):
    biases = {token_of(tiny_server, "}"): 100}
    assert json.loads(complete(tiny_server, "Hello", logit_bias=biases, **fields)["text"]) == {}


@pytest.mark.parametrize(
    "fields",
    [{"response_format": TAG}, {"structured_outputs": {"structural_tag": json.dumps(TAG)}}],
)
def test_a_trigger_opens_its_structure(tiny_server, fields):
    biases = {token_of(tiny_server, letter): 100 if letter == "X" else 50 for letter in "X7>"}
    assert complete(tiny_server, "Hello", logit_bias=biases, **fields)["text"].startswith("X<7>X<")


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize("kind", ["structural_tag", "grammar"])
def test_special_tokens_that_a_constraint_names_are_shown(tiny_server, path, kind):
    special = "<|im_start|>"
    structure = {"begin": special + "f", "schema": {"const": 7}, "end": special}
    constraint = {
        "structural_tag": json.dumps({"structures": [structure], "triggers": [special]}),
        "grammar": f'start: {special} "f7" {special}',
    }[kind]
    biases = {token_of(tiny_server, special): 100, token_of(tiny_server, "7"): 50}
    body = INPUTS[path] | {"structured_outputs": {kind: constraint}, "logit_bias": biases}
    body |= {"max_tokens": 4, "temperature": 0}
    assert text_of(post(tiny_server, path, **body)["choices"][0]) == f"{special}f7{special}"
    assert joined_text(stream(tiny_server, path, **body)) == f"{special}f7{special}"


def test_whitespace_follows_the_flag_unless_a_request_says_otherwise(start_server):
    server = start_server(TINY_LLAMA, "--guided-decoding-disable-any-whitespace")
    body = {"logit_bias": {token_of(server, "\n"): 100}, "max_tokens": 400}
    assert "\n" not in complete(server, "Hello", guided_json=SCHEMA, **body)["text"]
    outputs = {"json": SCHEMA, "disable_any_whitespace": False}
    assert "\n" in complete(server, "Hello", structured_outputs=outputs, **body)["text"]


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize(
    ("forced", "stop", "text"),
    [
        ("🦩𠮷🪿", [], "🦩𠮷🪿"),
        ("red green", ["green tea"], "red green"),
        ("red green", ["d gr"], "re"),
    ],
)
def test_forced_text_streams_whole(tiny_server, path, forced, stop, text):
    body = INPUTS[path] | {"guided_choice": [forced], "stop": stop, "max_tokens": 50}
    assert text_of(post(tiny_server, path, **body)["choices"][0]) == text
    assert joined_text(stream(tiny_server, path, **body)) == text


def cut_at_stop(text, stop, is_included):
    before, found, _ = text.partition(stop)
    return before + found * is_included


@pytest.mark.parametrize("seed", range(8))
def test_any_split_of_a_text_streams_as_it_comes_whole(tiny_server, seed):
    """Each choice samples its own way to spell the forced text in tokens."""
    rng = random.Random(seed)
    for _ in range(12):
        text = "".join(rng.choices(["the ", "in", "e", " ", "\n", "é", "红", "🦩"], k=20))
        start, size = rng.randrange(len(text) - 3), rng.randint(1, 3)
        stop = text[start : start + size]
        stop = rng.choice([stop, stop[:-1] + "?", stop[::-1]])
        is_included = rng.random() < 0.5
        body = {
            "prompt": "Hello",
            "guided_choice": [text],
            "stop": stop,
            "include_stop_str_in_output": is_included,
            "max_tokens": 200,
            "temperature": 9,
            "seed": seed,
            "n": 3,
        }
        expected = [cut_at_stop(text, stop, is_included)] * 3
        whole = post(tiny_server, COMPLETIONS, **body)
        assert [choice["text"] for choice in whole["choices"]] == expected
        *chunks, last = stream(
            tiny_server, COMPLETIONS, **body, stream_options={"include_usage": True}
        )
        assert [joined_text(chunks, i) for i in range(3)] == expected
        assert last["usage"]["completion_tokens"] == whole["usage"]["completion_tokens"]
