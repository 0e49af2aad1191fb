"""The requests of a soak: sound ones, whose answers never vary, and malformed ones."""

import json
import random

from soaking.client import encode

CONTEXT = 512
WORDS = ["mill", "river", "wheel", "flour", "grain", "owl", "größer", "灯", "🦩", "turns", "42"]
SCHEMA = {"type": "object", "properties": {"on": {"type": "boolean"}, "n": {"type": "integer"}}}
SETTINGS: list[dict[str, object]] = [
    {"temperature": 0},
    {"temperature": 0, "ignore_eos": True, "repetition_penalty": 1.2},
    {"top_p": 0.9, "top_k": 40, "presence_penalty": 0.5},
    {"n": 3},
    {"best_of": 3},
    {"n": 2, "use_beam_search": True},
    {"stop": ["e", "ll"], "min_tokens": 2},
    {"guided_json": SCHEMA},
    {"guided_regex": "[a-z]{3,20}( [0-9]+)?"},
    {"bad_words": ["mill"], "logit_bias": {"70": 4}},
]
BAD_FIELDS: list[dict[str, object]] = [
    {"prompt": []},
    {"prompt": [-7]},
    {"prompt": [70] * (CONTEXT + 1)},
    {"max_tokens": "many"},
    {"n": 10**9},
    {"seed": 10**25},
    {"stop": ["x"] * 1000},
    {"guided_regex": "([a-"},
    {"guided_json": {"$ref": "#"}},
    {"model": "another"},
]
BAD_BYTES = [
    encode("/v1/completions", b'{"prompt": "caf\xe9"}'),
    encode("/v1/completions", b'{"prompt": ' + b"[" * 5000),
    encode("/v1/chat/completions", b'{"messages": [{}]}'),
    encode("/v1/messages", b'{"messages": 7, "stream": true}'),
    encode("/v1/responses", b'{"input": [{"type": "\\ud83e"}]}'),
    encode("/v1/nothing", b"{}"),
    b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n",
    b"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
    b"\x16\x03\x01 hello\r\n\r\n",
]


def sound_request(draw: random.Random) -> bytes:
    # Prompts start alike, so that they share pages.
    start = random.Random(draw.randrange(4)).choices(WORDS, k=draw.randrange(30))
    text = " ".join(start + draw.choices(WORDS, k=draw.randint(1, 12)))
    chat = [{"role": "user", "content": text}]
    tokens = draw.randint(2, 48)
    sampled = draw.choice(SETTINGS) | {"seed": draw.randrange(2**40), "return_token_ids": True}
    path, body = draw.choice(
        3 * [("/v1/completions", sampled | {"prompt": text, "logprobs": 0})]
        + 3 * [("/v1/chat/completions", sampled | {"messages": chat, "logprobs": True})]
        + [("/v1/responses", {"input": text, "temperature": 0, "max_output_tokens": tokens})]
        + [("/v1/messages", {"messages": chat, "temperature": 0})]
    )
    body = body | {"max_tokens": tokens, "stream": draw.random() < 0.5}
    return encode(path, json.dumps(body).encode())


def malformed_request(draw: random.Random) -> bytes:
    if draw.random() < 0.4:
        return draw.choice(BAD_BYTES)
    fields = {"prompt": "mill", "stream": draw.random() < 0.5} | draw.choice(BAD_FIELDS)
    body = json.dumps(fields).encode()
    is_cut = draw.random() < 0.2
    return encode("/v1/completions", body[: draw.randrange(len(body))] if is_cut else body)
