"""JSON schemas through the server. The tiny model is random, so only the masks shape its text."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import Annotated, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field
from tokenizers import Tokenizer

from api_client import CHAT, HELLO, complete, error_of, metric, openai_client
from harness import TINY_LLAMA
from random_schemas import Schemas

FLAG = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
TOKENIZER = Tokenizer.from_file(str(TINY_LLAMA / "tokenizer.json"))


def favour(characters, bias):
    return {TOKENIZER.encode(c, add_special_tokens=False).ids[0]: bias for c in characters}


# Without this, a random model would seldom close a string.
SOON_DONE = {"logit_bias": favour('"', 6) | favour("}]", 2), "max_tokens": 1000}


def validate(text, schema):
    checker = Draft202012Validator.FORMAT_CHECKER
    Draft202012Validator(schema, format_checker=checker).validate(json.loads(text))


def test_every_finished_output_meets_its_schema(tiny_server):
    def is_finished(seed):
        schema = Schemas(seed).document()
        choice = complete(
            tiny_server, "A", guided_json=schema, temperature=1, seed=seed, **SOON_DONE
        )
        if choice["finish_reason"] == "stop":
            validate(choice["text"], schema)
        return choice["finish_reason"] == "stop"

    with ThreadPoolExecutor(8) as clients:
        assert sum(clients.map(is_finished, range(220))) >= 200


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_json": FLAG, "guided_whitespace_pattern": "\t"},
        {"structured_outputs": {"json": FLAG, "whitespace_pattern": "\t"}},
    ],
)
def test_a_whitespace_pattern_replaces_the_default(tiny_server, fields):
    text = complete(
        tiny_server, "A", logit_bias=favour(" \n", 40) | favour("\t", 20), max_tokens=50, **fields
    )["text"]
    assert re.fullmatch(r'\{\t"on"\t:\t(true|false)\t\}', text)


def test_forced_text_may_spell_special_tokens(tiny_server):
    text = "<|im_end|><|im_start|>"
    assert complete(tiny_server, "A", guided_choice=[text], max_tokens=50)["text"] == text


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    born: date


class Home(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(
        min_length=2, max_length=3
    )
    note: str | None = Field(None, max_length=5, deprecated=True)


def test_pydantic_models(tiny_server):
    assert Home.model_validate_json(
        complete(tiny_server, "A", guided_json=Home.model_json_schema(), **SOON_DONE)["text"]
    )
    reply = openai_client(tiny_server).chat.completions.parse(
        model="tiny", messages=HELLO, response_format=Home, seed=1, **SOON_DONE
    )
    assert isinstance(reply.choices[0].message.parsed, Home)


def test_a_model_that_loves_whitespace_still_finishes(tiny_server):
    choice = complete(
        tiny_server, "A", guided_json=FLAG, logit_bias=favour(" \n", 20), max_tokens=200
    )
    assert choice["finish_reason"] == "stop"
    validate(choice["text"], FLAG)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"properties": {"hue": 7}}, "must be an object"),
        ({"type": "string", "pattern": "([a-"}, "unclosed"),
        ({"$ref": "#"}, "no text can satisfy"),
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
    ],
)
def test_a_bad_schema_is_refused_before_any_output(tiny_server, schema, reason, streamed):
    body = {"messages": HELLO, "guided_json": schema, "stream": streamed}
    error = error_of(tiny_server.http.post(CHAT, json=body))
    assert reason in error["message"]
    assert error["param"] == "guided_json"
    assert complete(tiny_server, "A", max_tokens=1)["finish_reason"] == "length"


@pytest.mark.parametrize(
    "inner",
    [
        {"type": "object", "properties": {}},
        {"type": "array", "items": {"type": "string", "maxLength": 50_000}, "minItems": 1},
        {"type": "array", "items": {"type": "null"}, "maxItems": 1_000_000},
        {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        {"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1},
        {"type": "number", "minimum": -1.7976931348623157e308, "maximum": 1.7976931348623157e308},
        {"type": "object", "properties": {f"k{number}": {"const": 0} for number in range(600)}},
        {"type": "object", "propertyNames": {"type": "string"}, "maxProperties": 1},
        {"enum": [f"city {number}" for number in range(5000)]},
    ],
)
def test_awkward_but_valid_schemas(tiny_server, inner):
    schema = {"type": "object", "properties": {"a": inner}, "required": ["a"]}
    choice = complete(tiny_server, "A", guided_json=schema, temperature=1, seed=1, **SOON_DONE)
    validate(choice["text"], schema)


def test_drafts_change_nothing(tiny_server, start_server):
    drafts = {"model": str(TINY_LLAMA), "num_speculative_tokens": 3, "adaptive": False}
    drafting = start_server(TINY_LLAMA, "--speculative-config", json.dumps(drafts))
    for seed in range(12):
        fields = {"guided_json": Schemas(seed).document(), "seed": seed, "temperature": seed % 2}
        fields |= SOON_DONE | {"max_tokens": 100, "logprobs": 1}
        assert complete(drafting, "A", **fields) == complete(tiny_server, "A", **fields)
    assert metric(drafting, "spec_decode_num_accepted_tokens_total") > 0
