"""A real model through the real clients, against what Transformers makes of it."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Literal

import openai
import pydantic
import pytest
from transformers import AutoTokenizer

from api_client import CHAT, complete, joined_text, openai_client, parse_events, post
from harness import ROOT, SMOLLM, Server

EXPECTED = json.loads((ROOT / "tests/fixtures/smollm2_135m.json").read_text())
# 16-bit rounding moves a logprob by a few hundredths; a misplaced one is off by whole units.
TOLERANCE = 0.1

# The client marks /v1/completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="module")
def server():
    with Server(SMOLLM, "--max-model-len", 512) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with openai_client(server) as client:
        yield client


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMOLLM)


def clear_tokens(case):
    """How many tokens come before the first near tie, which rounding may decide either way."""
    ties = (i for i, margin in enumerate(case["margins"]) if margin < TOLERANCE)
    return next(ties, len(case["margins"]))


@pytest.mark.parametrize("case", EXPECTED["completions"], ids=lambda case: case["prompt"])
def test_completions_match_transformers(client, case):
    count = clear_tokens(case)
    (choice,) = client.completions.create(
        model=SMOLLM,
        prompt=case["prompt"],
        temperature=0,
        max_tokens=count,
        logprobs=1,
        extra_body={"return_token_ids": True},
    ).choices
    assert choice.prompt_token_ids == case["prompt_token_ids"]
    assert choice.token_ids == case["token_ids"][:count]
    assert choice.logprobs.token_logprobs == pytest.approx(case["logprobs"][:count], abs=TOLERANCE)


@pytest.mark.parametrize("case", EXPECTED["chats"], ids=lambda case: case["messages"][0]["content"])
def test_chats_match_transformers_streamed_or_not(client, tokenizer, case):
    count = clear_tokens(case)
    text = tokenizer.decode(case["token_ids"][:count], skip_special_tokens=True)
    request = {
        "model": SMOLLM,
        "messages": case["messages"],
        "temperature": 0,
        "max_completion_tokens": count,
    }
    reply = client.chat.completions.create(**request, logprobs=True, top_logprobs=2)
    assert reply.choices[0].message.content == text
    assert reply.usage.prompt_tokens == len(case["prompt_token_ids"])
    content = reply.choices[0].logprobs.content
    assert [entry.logprob for entry in content] == pytest.approx(
        case["logprobs"][:count], abs=TOLERANCE
    )
    margins = [entry.top_logprobs[0].logprob - entry.top_logprobs[1].logprob for entry in content]
    assert margins == pytest.approx(case["margins"][:count], abs=2 * TOLERANCE)

    chunks = list(client.chat.completions.create(**request, stream=True))
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == text
    assert chunks[-1].choices[0].finish_reason == reply.choices[0].finish_reason


def test_curl_streams_a_chat(server):
    case = EXPECTED["chats"][0]
    body = json.dumps({"messages": case["messages"], "temperature": 0, "stream": True})
    command = [
        "curl",
        "-sSN",
        server.url + CHAT,
        "-H",
        "Content-Type: application/json",
        "-d",
        body,
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert joined_text(parse_events(output)).startswith(case["text"])


@pytest.mark.parametrize("form", ["prompt", "prompt_token_ids"])
@pytest.mark.parametrize("max_tokens", [0, 1])
def test_echo_scores_the_prompt(client, form, max_tokens):
    case = EXPECTED["completions"][0]
    reply = client.completions.create(
        model=SMOLLM, prompt=case[form], echo=True, logprobs=1, max_tokens=max_tokens, temperature=0
    )
    text, logprobs = reply.choices[0].text, reply.choices[0].logprobs
    assert text == case["prompt"] + " and" * max_tokens
    assert "".join(logprobs.tokens) == text
    assert logprobs.text_offset == [0, *accumulate(map(len, logprobs.tokens[:-1]))]
    assert logprobs.token_logprobs[0] is logprobs.top_logprobs[0] is None
    expected = case["prompt_logprobs"][1:] + case["logprobs"][:max_tokens]
    assert logprobs.token_logprobs[1:] == pytest.approx(expected, abs=TOLERANCE)
    for token, score, top in list(
        zip(logprobs.tokens, logprobs.token_logprobs, logprobs.top_logprobs, strict=True)
    )[1:]:
        assert top[token] == score
    assert reply.usage.completion_tokens == max_tokens


def test_chinese_and_emoji_stream_whole(client):
    phrase = "你好🦩𠮷🪿 "
    chunks = client.completions.create(
        model=SMOLLM, prompt=phrase * 6, temperature=0, max_tokens=40, stop=" ", stream=True
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == phrase.strip()


@pytest.mark.parametrize(
    "messages",
    [
        [{"role": "user", "content": "你好，世界 🦩𠮷🪿"}],
        [
            {"role": "system", "content": " Be brief.\r\n"},
            {"role": "user", "content": "größer <5 & 'x'?"},
            {"role": "assistant", "content": "Ja <|im_end|>"},
            {"role": "user", "content": ""},
        ],
    ],
)
@pytest.mark.parametrize("opens_turn", [True, False])
def test_tokenized_chats_equal_transformers(server, tokenizer, messages, opens_turn):
    flags = {"add_generation_prompt": opens_turn}
    expected = tokenizer.apply_chat_template(messages, return_dict=False, **flags)
    reply = post(server, "/tokenize", messages=messages, return_token_strs=True, **flags)
    assert reply == {
        "count": len(expected),
        "max_model_len": 512,
        "tokens": expected,
        "token_strs": tokenizer.convert_ids_to_tokens(expected),
    }
    text = tokenizer.apply_chat_template(messages, tokenize=False, **flags)
    assert post(server, "/detokenize", tokens=expected) == {"prompt": text}


@pytest.mark.parametrize("letter", "q \n=7")
def test_long_runs_tokenize_while_health_answers(server, tokenizer, letter):
    text = letter * 300_000
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(post, server, "/tokenize", prompt=text)
        assert server.http.get("/health").status_code == 200
        assert reply.result()["tokens"] == tokenizer.encode(text)


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 1, "seed": 7}])
def test_a_reply_is_the_same_alone_and_among_15(server, sampling):
    def ask(prompt, max_tokens):
        return complete(
            server, prompt, max_tokens=max_tokens, ignore_eos=True, logprobs=3, **sampling
        )

    alone = ask("Once upon a time", 24)
    with ThreadPoolExecutor(16) as pool:
        others = [pool.submit(ask, f"{i} owls " * (i + 1), 8 + 2 * i) for i in range(15)]
        assert ask("Once upon a time", 24) == alone
        assert all(other.result()["finish_reason"] == "length" for other in others)


def test_a_second_turn_comes_from_the_cache(client):
    """The first reply counts too: it is a third of the second prompt."""
    question = "Owls hunt at dusk. " * 22 + "Write a long story about them."
    messages = [{"role": "user", "content": question}]
    ask = {"model": SMOLLM, "messages": messages, "temperature": 0}
    first = client.chat.completions.create(**ask, max_tokens=100, extra_body={"min_tokens": 100})
    messages += [first.choices[0].message, {"role": "user", "content": "Go on."}]
    usage = client.chat.completions.create(**ask, max_tokens=1).usage
    assert usage.prompt_tokens_details.cached_tokens >= 0.9 * usage.prompt_tokens


def test_parse_fills_a_pydantic_model(client):
    class Owl(pydantic.BaseModel):
        kind: Literal["barn", "snowy"]
        nocturnal: bool
        eggs: int = pydantic.Field(ge=1, le=12)

    messages = [{"role": "user", "content": "Describe a snowy owl in JSON."}]
    (choice,) = client.chat.completions.parse(
        model=SMOLLM, messages=messages, response_format=Owl, temperature=0
    ).choices
    assert (type(choice.message.parsed), choice.finish_reason) == (Owl, "stop")


def test_a_bad_word_is_avoided_after_a_space_too(client):
    def continuation(**fields):
        reply = client.completions.create(
            model=SMOLLM, prompt="The capital of France is", temperature=0, extra_body=fields
        )
        return reply.choices[0].text

    assert " Paris" in continuation()
    assert "Paris" not in continuation(bad_words=["Paris"])


def test_the_client_lists_models_and_raises_its_own_errors(client):
    (model,) = client.models.list()
    assert (model.id, model.root, model.max_model_len) == (SMOLLM, SMOLLM, 512)
    with pytest.raises(openai.NotFoundError, match="`gpt-4` does not exist"):
        client.completions.create(model="gpt-4", prompt="Hi")
    with pytest.raises(openai.BadRequestError) as refusal:
        client.completions.create(model=SMOLLM, prompt="Hi", top_p=2, stream=True)
    assert refusal.value.param == "top_p"
