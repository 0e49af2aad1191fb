"""Tokens to text: stops, streams, characters and echo, on a model whose output is known."""

import random

import pytest
from tokenizers import Tokenizer

from api_client import (
    CHAT,
    COMPLETIONS,
    HELLO,
    INPUTS,
    NO_SPECULATION,
    complete,
    error_of,
    joined_text,
    post,
    stream,
    text_of,
)
from harness import ROOT, TINY_LLAMA, Server
from reciter import write_reciter

TOKENIZER = Tokenizer.from_file(str(TINY_LLAMA / "tokenizer.json"))
LLAMA2 = ROOT / "tests/fixtures/tokenizers/llama2"
EOS = 2
WIDE_TEXT = "红茶🦩"


def spell(text):
    """One token for each byte."""
    letters = "".join(piece for piece, _ in TOKENIZER.pre_tokenizer.pre_tokenize_str(text))
    return [TOKENIZER.token_to_id(letter) for letter in letters]


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    """Follows ">" with "fog lamp", and a new line, as ends a chat's prompt, with WIDE_TEXT."""
    chains = [
        [*spell(">fog lamp"), EOS],
        [*spell("\n" + WIDE_TEXT), EOS],
        [*spell("#"), 1, *spell("x"), EOS],
    ]
    folder = write_reciter(tmp_path_factory.mktemp("reciter"), TINY_LLAMA, 384, chains, spell("!"))
    with Server(folder) as server:
        yield server


@pytest.mark.parametrize(
    ("fields", "text", "finish_reason", "stop_reason", "tokens"),
    [
        ({}, "fog lamp", "stop", None, 9),
        ({"max_tokens": 5}, "fog l", "length", None, 5),
        ({"stop": ["lamp oil"]}, "fog lamp", "stop", None, 9),
        ({"stop": ["lamp"], "max_tokens": 7}, "fog lam", "length", None, 7),
        ({"stop": "g la"}, "fo", "stop", "g la", 6),
        ({"stop": "g la", "max_tokens": 6}, "fo", "stop", "g la", 6),
        ({"stop": "g la", "include_stop_str_in_output": True}, "fog la", "stop", "g la", 6),
        ({"stop": ["o", "m"], "min_tokens": 3}, "fog la", "stop", "m", 7),
        ({"stop": ">"}, "fog lamp", "stop", None, 9),
        ({"stop_token_ids": spell("l")}, "fog ", "stop", spell("l")[0], 5),
        (
            {"ignore_eos": True, "max_tokens": 9, "skip_special_tokens": False},
            "fog lamp<|im_end|>",
            "length",
            None,
            9,
        ),
        ({"echo": True, "stop": " "}, ">fog", "stop", " ", 4),
    ],
)
def test_a_reply_ends_where_asked_streamed_or_not(
    reciter, fields, text, finish_reason, stop_reason, tokens
):
    body = {"prompt": ">", "temperature": 0, "logprobs": 0, "return_token_ids": True} | fields
    whole = post(reciter, COMPLETIONS, **body)
    (choice,) = whole["choices"]
    assert (choice["text"], choice["finish_reason"], choice["stop_reason"]) == (
        text,
        finish_reason,
        stop_reason,
    )
    assert whole["usage"]["completion_tokens"] == len(choice["token_ids"]) == tokens
    assert len(choice["logprobs"]["tokens"]) == tokens + fields.get("echo", 0)

    *chunks, last = stream(reciter, COMPLETIONS, **body, stream_options={"include_usage": True})
    assert joined_text(chunks) == text
    reasons = [chunk["choices"][0]["finish_reason"] for chunk in chunks]
    assert reasons == [None] * (tokens - 1) + [finish_reason]
    assert chunks[-1]["choices"][0]["stop_reason"] == stop_reason
    assert last["usage"] == whole["usage"]


def test_special_tokens_are_skipped_unless_asked_for(reciter):
    assert complete(reciter, "#")["text"] == "x"
    assert complete(reciter, "#", skip_special_tokens=False)["text"] == "<|im_start|>x"


def test_a_stream_never_splits_a_character(reciter):
    chunks = stream(reciter, CHAT, messages=HELLO, temperature=0)
    pieces = [text_of(chunk["choices"][0]) for chunk in chunks]
    assert [piece for piece in pieces if piece] == list(WIDE_TEXT)


def test_a_character_cut_by_the_cap_is_replaced(reciter):
    choice = complete(reciter, "\n", max_tokens=4, logprobs=0)
    assert choice["text"] == "".join(choice["logprobs"]["tokens"]) == "红\ufffd"


def test_logprobs_of_partial_characters_join_to_the_text(reciter):
    reply = post(reciter, CHAT, messages=HELLO, temperature=0, logprobs=True)
    *content, end = reply["choices"][0]["logprobs"]["content"]
    assert bytes(byte for entry in content for byte in entry["bytes"]) == WIDE_TEXT.encode()
    assert "".join(entry["token"] for entry in content) == WIDE_TEXT
    assert end["token"] == "<|im_end|>"
    offsets = complete(reciter, "\n", logprobs=0)["logprobs"]["text_offset"]
    assert offsets == [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 3]


@pytest.mark.parametrize("path", INPUTS)
def test_nan_logits_fail_only_their_own_request(reciter, path):
    poisoned = {"prompt": "!", "messages": [{"role": "user", "content": "!"}]}
    assert error_of(reciter.http.post(path, json=poisoned), 500)["type"] == "InternalServerError"
    (event,) = stream(reciter, path, **poisoned)
    assert event["error"]["code"] == 500
    assert complete(reciter, ">")["text"] == "fog lamp"
    assert reciter.http.get("/health").status_code == 200


def test_a_llama2_tokenizer_keeps_its_leading_space_and_joins_bytes(start_server, tmp_path):
    tokenizer = Tokenizer.from_file(str(LLAMA2 / "tokenizer.json"))
    prompt = tokenizer.encode("the").ids
    reply = [
        tokenizer.token_to_id(name)
        for name in ["▁a", *(f"<0x{byte:02X}>" for byte in WIDE_TEXT.encode()), "</s>"]
    ]
    server = start_server(
        write_reciter(tmp_path, LLAMA2, tokenizer.get_vocab_size(), [prompt[-1:] + reply])
    )

    expected = " a" + WIDE_TEXT
    assert tokenizer.decode(prompt + reply) == "the" + expected
    assert joined_text(stream(server, COMPLETIONS, prompt="the", temperature=0)) == expected
    echoed = complete(server, "the", echo=True, logprobs=0)
    first, *tokens, last = echoed["logprobs"]["tokens"]
    assert (first, "".join(tokens), last) == ("<s>", echoed["text"], "</s>")
    assert echoed["text"] == "the" + expected


@pytest.mark.parametrize("seed", range(12))
def test_random_bytes_stream_as_they_come_whole(tiny_server, seed):
    """The tiny model's samples are full of broken characters and of ids that have no text."""
    body = {"prompt": "Hello", "seed": seed, "temperature": 5, "max_tokens": 80, "logprobs": 2}
    free = complete(tiny_server, **body, return_token_ids=True)
    assert free["text"] == TOKENIZER.decode(free["token_ids"])

    start = random.Random(seed).randrange(len(free["text"]))
    body["stop"] = free["text"][start : start + 3]
    whole = complete(tiny_server, **body)
    assert whole["text"] == free["text"].partition(body["stop"])[0]
    chunks = stream(tiny_server, COMPLETIONS, **body)
    assert joined_text(chunks) == whole["text"]
    for key, values in whole["logprobs"].items():
        assert [
            value for chunk in chunks for value in chunk["choices"][0]["logprobs"][key]
        ] == values


@pytest.mark.parametrize("as_ids", [False, True])
def test_an_echo_keeps_a_leading_line_break(tiny_server, as_ids):
    text = "\nOwls hunt at dusk"
    ids = TOKENIZER.encode(text).ids
    choice = complete(tiny_server, ids if as_ids else text, echo=True, logprobs=1, max_tokens=0)
    tokens, offsets = choice["logprobs"]["tokens"], choice["logprobs"]["text_offset"]
    assert (choice["text"], "".join(tokens), len(tokens)) == (text, text, len(ids))
    assert offsets == [len("".join(tokens[:i])) for i in range(len(ids))]


def test_stream_interval_groups_tokens(start_server):
    server = start_server(
        TINY_LLAMA, "--stream-interval", 4, "--return-tokens-as-token-ids", *NO_SPECULATION
    )
    chunks = stream(
        server,
        COMPLETIONS,
        prompt="Hello",
        max_tokens=11,
        ignore_eos=True,
        logprobs=0,
        return_token_ids=True,
    )
    choices = [chunk["choices"][0] for chunk in chunks]
    assert [len(choice["token_ids"]) for choice in choices] == [1, 4, 4, 2]
    assert choices[1]["logprobs"]["tokens"] == [f"token_id:{id}" for id in choices[1]["token_ids"]]
