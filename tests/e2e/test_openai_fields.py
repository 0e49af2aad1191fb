"""What each request field does, and the shape of replies."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from api_client import (
    CHAT,
    COMPLETIONS,
    HELLO,
    INPUTS,
    complete,
    joined_text,
    openai_client,
    post,
    stream,
    text_of,
)
from harness import TINY_LLAMA

EOS = 2
FIXED = {"max_tokens": 12, "ignore_eos": True}


def tokens(server, prompt="Hello", **fields):
    return complete(server, prompt, **FIXED | fields, return_token_ids=True)["token_ids"]


@pytest.mark.parametrize(
    ("path", "prefix", "whole_object", "chunk_object"),
    [
        (COMPLETIONS, "cmpl", "text_completion", "text_completion"),
        (CHAT, "chatcmpl", "chat.completion", "chat.completion.chunk"),
    ],
)
def test_replies_have_openais_envelope(tiny_server, path, prefix, whole_object, chunk_object):
    whole = post(tiny_server, path, **INPUTS[path], **FIXED)
    assert re.fullmatch(prefix + "-[0-9a-f]{32}", whole["id"])
    assert (whole["object"], whole["model"]) == (whole_object, "tiny")
    count = post(tiny_server, "/tokenize", **INPUTS[path])["count"]
    usage = whole["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"], usage["total_tokens"]) == (
        count,
        12,
        count + 12,
    )
    chunks = stream(tiny_server, path, **INPUTS[path], **FIXED, request_id="mine")
    assert {(chunk["id"], chunk["object"], chunk["created"]) for chunk in chunks} == {
        (f"{prefix}-mine", chunk_object, chunks[0]["created"])
    }


@pytest.mark.parametrize("path", INPUTS)
def test_a_stream_has_usage_only_as_asked(tiny_server, path):
    def ask(**options):
        return stream(tiny_server, path, **INPUTS[path], **FIXED, stream_options=options)

    assert not any("usage" in chunk for chunk in ask())
    *chunks, last = ask(include_usage=True)
    assert not any("usage" in chunk for chunk in chunks)
    assert last["choices"] == []
    assert last["usage"] == post(tiny_server, path, **INPUTS[path], **FIXED)["usage"]
    counts = [
        chunk["usage"]["completion_tokens"]
        for chunk in ask(include_usage=True, continuous_usage_stats=True)
    ]
    assert counts[-13:] == [*range(1, 13), 12]


@pytest.mark.parametrize("path", INPUTS)
def test_choice_i_is_the_reply_for_seed_plus_i(tiny_server, path):
    body = INPUTS[path] | FIXED | {"temperature": 3}
    reply = post(tiny_server, path, **body, n=3, seed=40)
    single = [post(tiny_server, path, **body, seed=40 + i) for i in range(3)]
    texts = [text_of(one["choices"][0]) for one in single]
    assert len(set(texts)) == 3
    assert [(choice["index"], text_of(choice)) for choice in reply["choices"]] == list(
        enumerate(texts)
    )
    assert reply["usage"]["prompt_tokens"] == single[0]["usage"]["prompt_tokens"]
    assert reply["usage"]["completion_tokens"] == 36

    chunks = stream(tiny_server, path, **body, n=3, seed=40)
    assert [joined_text(chunks, i) for i in range(3)] == texts
    ends = [
        choice["index"]
        for chunk in chunks
        for choice in chunk["choices"]
        if choice["finish_reason"]
    ]
    assert sorted(ends) == [0, 1, 2]


def test_prompts_may_be_lists_of_text_or_ids(tiny_server):
    prompts = ["Hello", "Owls hunt"]
    ids = [post(tiny_server, "/tokenize", prompt=prompt)["tokens"] for prompt in prompts]
    sampled = {"temperature": 3, "max_tokens": 8}
    expected = [
        complete(tiny_server, prompt, seed=5 + i, **sampled)["text"]
        for prompt in prompts
        for i in range(2)
    ]
    for batch in [prompts, ids]:
        reply = post(tiny_server, COMPLETIONS, prompt=batch, n=2, seed=5, **sampled)
        assert [choice["text"] for choice in reply["choices"]] == expected
        assert reply["usage"]["prompt_tokens"] == sum(map(len, ids))


def test_seeds_repeat_and_differ(tiny_server):
    def sample(seed):
        return tuple(tokens(tiny_server, temperature=3, seed=seed))

    seeds = [0, 77, 2**40, -(2**63), 2**63 - 1]
    assert [sample(seed) for seed in seeds] == [sample(seed) for seed in seeds]
    assert len({sample(seed) for seed in [*seeds, None, None, -1, -1]}) == len(seeds) + 4


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 1e-7},
        {"temperature": 1e-40},
        {"temperature": 3, "top_p": 1e-9},
        {"temperature": 3, "top_k": 1},
        {"temperature": 3, "min_p": 1},
    ],
)
def test_extreme_settings_are_greedy(tiny_server, fields):
    assert tokens(tiny_server, **fields) == tokens(tiny_server)


@pytest.mark.parametrize(
    "penalty", [{"presence_penalty": -2}, {"frequency_penalty": -2}, {"repetition_penalty": 0.1}]
)
def test_a_reversed_penalty_makes_for_repeats(tiny_server, penalty):
    sampled = {"temperature": 1, "seed": 1, "max_tokens": 100}
    assert len(set(tokens(tiny_server, **sampled, **penalty))) < len(
        set(tokens(tiny_server, **sampled))
    )


def test_bias_allow_list_and_min_tokens_steer_the_reply(tiny_server):
    assert tokens(tiny_server, logit_bias={"70": 1e30}) == [70] * 12
    assert set(tokens(tiny_server, allowed_token_ids=[70, 71], temperature=50, seed=1)) == {70, 71}
    eager = {"logit_bias": {EOS: 100}, "ignore_eos": False}
    assert tokens(tiny_server, **eager) == [EOS]
    assert tokens(tiny_server, **eager, min_tokens=4).index(EOS) == 4


def test_bad_words_rule_out_only_their_last_token(tiny_server):
    x, y, z = (post(tiny_server, "/tokenize", prompt=letter)["tokens"][0] for letter in "XYZ")
    biases = {y: 100, x: 70, z: 40}
    assert tokens(tiny_server, logit_bias=biases, bad_words=["Y"]) == [x] * 12
    assert tokens(tiny_server, logit_bias=biases, bad_words=["YY"]) == [y, x] * 6
    assert tokens(tiny_server, logit_bias=biases, bad_words=["YY", "YX"]) == [y, z] * 6


def test_usage_can_be_forced_on_every_stream(start_server):
    server = start_server(TINY_LLAMA, "--enable-force-include-usage")
    last = stream(server, COMPLETIONS, prompt="Hello", **FIXED)[-1]
    assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 12)


def test_an_id_with_no_text_can_be_sent_back(tiny_server):
    padding = 380  # The embedding has 384 rows, and the tokenizer 360 tokens.
    choice = complete(
        tiny_server, "Hello", logit_bias={padding: 100}, logprobs=1, return_token_ids=True
    )
    assert (choice["text"], choice["token_ids"]) == ("", [padding] * 16)
    assert complete(tiny_server, choice["token_ids"], echo=True, max_tokens=0)["text"] == ""
    assert post(tiny_server, "/detokenize", tokens=[padding]) == {"prompt": ""}


def test_prompt_logprobs_are_keyed_by_id(tiny_server):
    prompt = [70, 71, 72]
    scored = complete(tiny_server, prompt, prompt_logprobs=2, max_tokens=1)["prompt_logprobs"]
    echoed = complete(tiny_server, prompt, echo=True, logprobs=0, max_tokens=0)["logprobs"]
    assert scored[0] is None
    for i in [1, 2]:
        entry = scored[i][str(prompt[i])]
        assert (entry["logprob"], entry["decoded_token"]) == (
            echoed["token_logprobs"][i],
            echoed["tokens"][i],
        )
        assert {other["rank"] for other in scored[i].values()} == {1, 2, entry["rank"]}
    chat = post(tiny_server, CHAT, messages=HELLO, prompt_logprobs=0, max_tokens=1)
    assert len(chat["prompt_logprobs"]) == chat["usage"]["prompt_tokens"]


def test_truncation_keeps_the_end_of_a_prompt(tiny_server):
    def kept(prompt, count):
        return complete(
            tiny_server, prompt, truncate_prompt_tokens=count, max_tokens=6, return_token_ids=True
        )["prompt_token_ids"]

    assert kept([70, 71, 72], 2) == [71, 72]
    assert kept([70] * 5000 + [71], -1) == [70] * 4089 + [71]


def test_null_is_absent_and_neutral_or_unknown_fields_pass(tiny_server):
    names = """model max_tokens max_completion_tokens top_p top_k min_p n seed stop stream
        stream_options logprobs top_logprobs echo logit_bias stop_token_ids allowed_token_ids tools
        tool_choice response_format suffix best_of user chat_template guided_json priority"""
    neutral = {
        "best_of": 1,
        "use_beam_search": False,
        "bad_words": [],
        "suffix": "",
        "tools": [],
        "tool_choice": "auto",
        "response_format": {"type": "text"},
        "structured_outputs": {"json": None},
        "stop": [],
        "logit_bias": {},
        "length_penalty": 1,
        "user": "me",
        "never_heard_of": [1],
    }
    for path, given in INPUTS.items():
        base = given | {"temperature": 0, "max_tokens": 8}
        expected = post(tiny_server, path, **base)["choices"]
        assert post(tiny_server, path, **dict.fromkeys(names.split()) | base)["choices"] == expected
        assert post(tiny_server, path, **neutral | base)["choices"] == expected
    assert len(tokens(tiny_server, max_tokens=None)) == 16


@pytest.mark.parametrize("five", [5.0, "5", "5.0"])
def test_numbers_and_flags_are_read_leniently(tiny_server, five):
    assert tokens(tiny_server, max_tokens=five, temperature="0", stream="false") == tokens(
        tiny_server, max_tokens=5
    )


def test_null_stream_options_need_no_stream(tiny_server):
    assert complete(tiny_server, "Hello", max_tokens=1, stream_options={"include_usage": None})


def test_two_spellings_of_a_biased_token_count_once(tiny_server):
    biases = {"70": -100, "070": 100, "71": 50}
    reply = complete(tiny_server, "Hello", max_tokens=1, logit_bias=biases, return_token_ids=True)
    assert reply["token_ids"] == [70]


def test_max_completion_tokens_wins(tiny_server):
    with openai_client(tiny_server) as client:
        reply = client.chat.completions.create(
            model="tiny", messages=HELLO, max_tokens=9, max_completion_tokens=2, temperature=0
        )
    assert reply.usage.completion_tokens == 2


def test_the_prefix_cache_never_changes_a_reply(start_server):
    cached = start_server(TINY_LLAMA, "--max-model-len", 64, "--num-gpu-blocks-override", 12)
    uncached = start_server(TINY_LLAMA, "--max-model-len", 64, "--no-enable-prefix-caching")
    prompts = [
        [first, *range(71, 70 + length)] for length in [31, 32, 33] for first in [70, 170]
    ] * 2

    def ask(server, prompt):
        return complete(server, prompt, logprobs=2, **FIXED)

    with ThreadPoolExecutor(len(prompts)) as pool:
        replies = list(pool.map(ask, [cached] * len(prompts), prompts))
    assert replies == [ask(uncached, prompt) for prompt in prompts]


def test_cached_tokens_are_reported_and_a_salt_isolates_them(tiny_server):
    def cached_tokens(salt):
        reply = post(
            tiny_server, COMPLETIONS, prompt=list(range(100, 140)), max_tokens=1, cache_salt=salt
        )
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    assert [cached_tokens(salt) for salt in ["ours", "ours", "theirs"]] == [0, 32, 0]


def test_generation_config_gives_defaults_a_cap_and_end_tokens(start_server, tiny_server, tmp_path):
    folder = shutil.copytree(TINY_LLAMA, tmp_path / "model")
    config = {"top_k": 1, "max_new_tokens": 6, "eos_token_id": [EOS, 70]}
    (folder / "generation_config.json").write_text(json.dumps(config))
    server = start_server(folder)
    sampled = {"temperature": 3, "seed": 1}
    assert tokens(server, **sampled) == tokens(tiny_server)[:6]
    assert tokens(server, **sampled, top_k=0) == tokens(tiny_server, **sampled)[:6]
    assert complete(server, "Hello", logit_bias={70: 100})["stop_reason"] == 70
    assert tokens(server, logit_bias={70: 100}) == [70] * 6
