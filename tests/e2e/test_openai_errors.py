"""A bad request gets a 4xx that names the field, before any stream opens."""

import json

import pytest

from api_client import CHAT, COMPLETIONS, HELLO, INPUTS, complete, error_of, post, stream
from harness import TINY_LLAMA, Server

VOCAB_SIZE = 384
TOOLS = [{"type": "function", "function": {"name": "dim_lamp"}}]
JSON_TYPE = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server():
    with Server(TINY_LLAMA, "--max-model-len", 256) as server:
        yield server


@pytest.fixture(autouse=True)
def _a_plain_request_still_succeeds(server):
    yield
    assert complete(server, "Hello", max_tokens=1)["finish_reason"] == "length"


def refusal(server, path, body):
    """The error, which is the same whether a stream was asked for or not."""
    whole, streamed = (
        error_of(server.http.post(path, json=INPUTS[path] | {"stream": streamed} | body))
        for streamed in [False, True]
    )
    assert whole == streamed
    return whole


BAD_VALUES = {
    "temperature": [-1, "warm", "nan", []],
    "top_p": [0, 1.5],
    "top_k": [-2, 1.5],
    "min_p": [2],
    "presence_penalty": [3],
    "frequency_penalty": [-3],
    "repetition_penalty": [0],
    "seed": [10**25, 2**63, 0.5],
    "n": [0, 10**6],
    "best_of": [0, 10**6, 1.5],
    "use_beam_search": ["wide"],
    "length_penalty": [1e9, "long"],
    "bad_words": [[""], 7, ["x"] * 5000],
    "guided_json": [7, "{", []],
    "guided_regex": [7, "([a-"],
    "guided_choice": [7, []],
    "guided_grammar": [7, "root ::= missing"],
    "structured_outputs": [7],
    "response_format": ["json"],
    "max_tokens": [0, -1, 2**40, "many"],
    "min_tokens": [-1, 300],
    "stop": ["", [""], 7, ["x"] * 1000],
    "stop_token_ids": [[-7], [VOCAB_SIZE], ["a"], 3],
    "allowed_token_ids": [[-7], [VOCAB_SIZE], []],
    "logit_bias": [{"-7": 1}, {VOCAB_SIZE: 1}, {"cat": 1}, {"7": "up"}, [1]],
    "prompt_logprobs": [21],
    "truncate_prompt_tokens": [0, 257],
    "stream": ["maybe"],
    "stream_options": [7],
    "cache_salt": [7],
    "request_id": ["a\nb"],
    "model": [7],
}

UNSUPPORTED = {
    "suffix": "end",
    "logits_processors": ["mine"],
    "prompt_embeds": "AAAA",
    "functions": [{"name": "dim_lamp"}],
    "modalities": ["text", "audio"],
    "web_search_options": {},
    "mm_processor_kwargs": {"max_pixels": 9},
    "thinking_token_budget": 0,
}


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize("field", BAD_VALUES)
def test_a_bad_value_is_named(server, path, field):
    for value in BAD_VALUES[field]:
        response = server.http.post(path, json=INPUTS[path] | {field: value})
        assert error_of(response)["param"] == field
        response = server.http.post(path, json=INPUTS[path] | {"stream": True, field: value})
        assert error_of(response)["param"] == field


@pytest.mark.parametrize("path", INPUTS)
@pytest.mark.parametrize("field", UNSUPPORTED)
def test_an_unsupported_field_is_refused_by_name(server, path, field):
    error = refusal(server, path, {field: UNSUPPORTED[field]})
    assert error["param"] == field
    assert f"'{field}' is not supported" in error["message"]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        *(
            (COMPLETIONS, {"prompt": prompt}, "prompt")
            for prompt in [None, "", [], [[]], ["ok", ""], [-7], [VOCAB_SIZE], [1, "a"], 7]
        ),
        (COMPLETIONS, {"logprobs": 21}, "logprobs"),
        (COMPLETIONS, {"n": 2, "temperature": 0}, "n"),
        (COMPLETIONS, {"n": 3, "best_of": 2}, "best_of"),
        (COMPLETIONS, {"use_beam_search": True, "guided_regex": "a"}, "guided_regex"),
        (COMPLETIONS, {"guided_regex": "a", "guided_choice": ["a"]}, "guided_choice"),
        (CHAT, {"response_format": {"type": "yaml"}}, "response_format.type"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        *((CHAT, {"messages": messages}, "messages") for messages in [None, [], "Hi"]),
        (CHAT, {"messages": [{}]}, "messages[0].role"),
        (CHAT, {"messages": [*HELLO, "Hi"]}, "messages[1]"),
        (CHAT, {"messages": [{"role": "user", "content": 7}]}, "messages[0].content"),
        (
            CHAT,
            {
                "messages": [
                    {
                        "role": "user",
                        "content": [{"type": "image_url", "image_url": {"url": "data:,"}}],
                    }
                ]
            },
            "messages[0].content[0].image_url.url",
        ),
        (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"max_completion_tokens": 0}, "max_completion_tokens"),
        (CHAT, {"tools": TOOLS}, "tool_choice"),
        (CHAT, {"chat_template": "{{ 1 }}"}, "chat_template"),
        (
            CHAT,
            {"add_generation_prompt": True, "continue_final_message": True},
            "continue_final_message",
        ),
    ],
)
def test_bad_input_is_named(server, path, body, field):
    assert refusal(server, path, body)["param"] == field


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/tokenize", {}, "prompt"),
        ("/detokenize", {}, "tokens"),
        ("/detokenize", {"tokens": [-7]}, "tokens"),
        (COMPLETIONS, {"prompt": "a", "stream_options": {"include_usage": True}}, "stream_options"),
        (COMPLETIONS, {"prompt": "a", "stream": True, "prompt_logprobs": 1}, "prompt_logprobs"),
    ],
)
def test_other_refusals_are_named(server, path, body, field):
    assert error_of(server.http.post(path, json=body))["param"] == field


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        (COMPLETIONS, {"stop": ["x" * 1000] * 10}, "stop"),
        (COMPLETIONS, {"logprobs": 20, "max_tokens": 200}, "logprobs"),
        (COMPLETIONS, {"prompt": [70] * 200, "echo": True, "logprobs": 20}, "logprobs"),
        (CHAT, {"logprobs": True, "top_logprobs": 20}, "top_logprobs"),
        (
            CHAT,
            {
                "messages": [{"role": "assistant", "content": "x" * 10_000}],
                "echo": True,
                "truncate_prompt_tokens": 8,
            },
            "echo",
        ),
    ],
)
def test_many_choices_cannot_multiply_a_request_into_gigabytes(server, path, body, field):
    error = refusal(server, path, body | {"n": 4096})
    assert error["param"] == field
    assert "split the request" in error["message"]
    assert len(post(server, path, **INPUTS[path] | body, n=2)["choices"]) == 2


def test_rules_that_leave_no_token_are_the_requests_own_fault(server):
    body = {"prompt": "Hello", "guided_regex": "a", "allowed_token_ids": [70]}
    error = error_of(server.http.post(COMPLETIONS, json=body))
    assert stream(server, COMPLETIONS, **body) == [{"error": error}]


def test_a_panic_in_the_tokenizer_fails_only_its_request(start_server, copy_model):
    # The library looks this token up only when it adds it, and panics as it is not declared.
    file = copy_model() / "tokenizer.json"
    pieces = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    template = {"single": pieces, "pair": pieces, "special_tokens": {}}
    processor = {"post_processor": {"type": "TemplateProcessing"} | template}
    file.write_text(json.dumps(json.loads(file.read_bytes()) | processor))
    broken = start_server(file.parent)
    for streamed in [False, True] * 3:  # more times than there are threads to lose
        response = broken.http.post(COMPLETIONS, json={"prompt": "Hello", "stream": streamed})
        assert error_of(response, 500)["message"].startswith("panic: ")
    reply = complete(broken, "Hello", add_special_tokens=False, max_tokens=1)
    assert reply["finish_reason"] == "length"


def test_overflow_states_the_true_numbers(server):
    opening = "This model's maximum context length is 256 tokens. However, "
    messages = [{"role": "user", "content": "q" * 400}]
    count = post(server, "/tokenize", messages=messages)["count"]
    error = refusal(server, CHAT, {"messages": messages})
    assert error["message"].startswith(f"{opening}your request has {count} input tokens")
    assert (error["param"], error["type"]) == ("messages", "BadRequestError")

    error = refusal(server, COMPLETIONS, {"prompt": [70] * 200, "max_tokens": 57})
    assert error["message"].startswith(
        f"{opening}you requested 257 tokens (200 in the prompt, 57 in"
    )
    assert error["param"] == "max_tokens"


@pytest.mark.parametrize("path", [COMPLETIONS, "/tokenize"])
def test_a_huge_text_is_refused_without_being_tokenized(server, path):
    error = error_of(server.http.post(path, json={"prompt": "q" * 3_000_000}))
    assert error["message"].startswith("This model's maximum context length is 256 tokens.")
    assert "3000000 bytes of text" in error["message"]


@pytest.mark.parametrize(
    "body",
    [
        {"prompt": [70] * 200, "max_tokens": 56},
        {"prompt": [70] * 250},
        {"prompt": [70] * 256, "max_tokens": 0, "echo": True, "logprobs": 0},
        {"messages": HELLO},
    ],
)
def test_a_request_may_fill_the_context(server, body):
    reply = post(server, CHAT if "messages" in body else COMPLETIONS, **body, ignore_eos=True)
    assert (reply["usage"]["total_tokens"], reply["choices"][0]["finish_reason"]) == (256, "length")


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b'{"prompt": "cut',
        '{"prompt": "café"}'.encode("latin-1"),
        rb'{"prompt": "\ud83e"}',
        b'{"prompt": "a", "top_p": 1e999}',
        b'{"prompt": "a", "x": ' + b"[" * 100_000,
    ],
    ids=["empty", "list", "cut", "latin-1", "lone surrogate", "huge number", "deep"],
)
def test_an_unreadable_body_is_a_400(server, content):
    response = server.http.post(COMPLETIONS, content=content, headers=JSON_TYPE)
    assert error_of(response)["type"] == "Bad Request"


def test_a_body_must_be_declared_as_json(server):
    def send(content_type):
        content = b"\xef\xbb\xbf" + json.dumps({"prompt": "a"}).encode()
        return server.http.post(
            COMPLETIONS, content=content, headers={"Content-Type": content_type}
        )

    assert "Content-Type: application/json" in error_of(send("text/plain"))["message"]
    assert error_of(server.http.post(COMPLETIONS, content=b'{"prompt": "a"}'))  # as in vLLM
    assert send("Application/JSON; charset=utf-8").status_code == 200


def test_unknown_models_routes_and_methods(server):
    error = error_of(server.http.post(CHAT, json={"messages": HELLO, "model": "other"}), 404)
    assert (error["type"], error["param"]) == ("NotFoundError", "model")
    assert "/v1/nothing" in error_of(server.http.get("/v1/nothing"), 404)["message"]
    response = server.http.get(CHAT)
    assert "takes POST" in error_of(response, 405)["message"]
    assert response.headers["allow"] == "POST"
