"""/v1/messages, through Anthropic's own client."""

import anthropic
import pydantic
import pytest
from anthropic.types import Message, RawMessageStreamEvent

from agents import (
    CHAT_TOOLS,
    LAMP,
    SCRIPT,
    THOUGHT,
    WORDS,
    assert_prompt,
    chat_call,
    named_events,
    tool_server,
)
from api_client import ENDLESS, HELLO, endless_server, send_without_reading, wait_for_metric
from harness import TINY_LLAMA

MESSAGES = "/v1/messages"
CONTEXT = 1024
TOOLS = [{"name": "lamp", "description": "Switch", "input_schema": LAMP}]
BASE = {"model": "tiny", "messages": HELLO, "max_tokens": 200}
SHORT = BASE | {"max_tokens": 1}


def client_of(server, api_key="sesame"):
    return anthropic.Anthropic(base_url=server.url, api_key=api_key, max_retries=0)


@pytest.fixture(scope="module")
def server():
    flags = ("--api-key", "sesame", "--max-model-len", CONTEXT, "--max-body-bytes", 100_000)
    with tool_server(TINY_LLAMA, *flags) as running:
        running.http.headers["x-api-key"] = "sesame"
        yield running


@pytest.fixture(scope="module")
def client(server):
    with client_of(server) as opened:
        yield opened


def whole_and_streamed(server, **request):
    with client_of(server) as client:
        whole = client.messages.create(**request)
        with client.messages.stream(**request) as stream:
            return [whole, stream.get_final_message()]


def text(words):
    return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


@pytest.mark.parametrize(
    ("fields", "words", "reason", "sequence"),
    [
        ({}, "red 🦩 green", "end_turn", None),
        ({"stop_sequences": ["blue", " gr"]}, "red 🦩", "stop_sequence", " gr"),
    ],
)
def test_text_and_why_it_stopped(server, fields, words, reason, sequence):
    forced = {"guided_choice": ["red 🦩 green"], "temperature": 0}
    for message in whole_and_streamed(server, **BASE, **fields, extra_body=forced):
        assert [(block.type, block.text) for block in message.content] == [("text", words)]
        assert (message.stop_reason, message.stop_sequence) == (reason, sequence)
        assert (message.id[:4], message.role, message.model) == ("msg_", "assistant", "tiny")


def test_thinking_text_and_calls_come_as_blocks(scripted):
    for message in whole_and_streamed(scripted, **BASE, tools=TOOLS):
        thinking, words, first, second = message.content
        assert (thinking.thinking, words.text) == (THOUGHT, WORDS)
        assert thinking.signature
        assert [(call.name, call.input) for call in (first, second)] == [
            ("lamp", {"on": True}),
            ("lamp", {}),
        ]
        assert first.id != second.id
        assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", len(SCRIPT) + 1)


@pytest.mark.parametrize("cap", range(1, len(SCRIPT) + 1))
def test_a_reply_cut_anywhere_is_well_formed(scripted, cap):
    body = BASE | {"tools": TOOLS, "max_tokens": cap}
    whole = Message.model_validate(scripted.http.post(MESSAGES, json=body).json())
    events = named_events(scripted.http.post(MESSAGES, json=body | {"stream": True}))
    pydantic.TypeAdapter(list[RawMessageStreamEvent]).validate_python(events)
    blocks = [
        (f"content_block_{edge}", index)
        for index in range(len(whole.content))
        for edge in ["start", "stop"]
    ]
    outline = [(e["type"], e.get("index")) for e in events if e["type"] != "content_block_delta"]
    ends = [("message_delta", None), ("message_stop", None)]
    assert outline == [("message_start", None), *blocks, *ends]
    assert events[-2]["delta"]["stop_reason"] == whole.stop_reason == "max_tokens"


def test_a_garbled_call_is_not_offered_to_be_run(server):
    arguments = '{"on": "' + "a" * 130 + '" "oops"}'
    call = f'<tool_call>{{"name": "lamp", "arguments": {arguments}}}</tool_call>'
    body = BASE | {"tools": TOOLS, "guided_choice": [call], "max_tokens": 400}
    whole = server.http.post(MESSAGES, json=body).json()
    events = named_events(server.http.post(MESSAGES, json=body | {"stream": True}))
    assert whole["content"] == [{"type": "text", "text": f"lamp {arguments}"}]
    assert whole["stop_reason"] == events[-2]["delta"]["stop_reason"] == "end_turn"


def test_parallel_calls_can_be_turned_off(scripted):
    choice = {"type": "auto", "disable_parallel_tool_use": True}
    for message in whole_and_streamed(scripted, **BASE, tools=TOOLS, tool_choice=choice):
        assert [block.type for block in message.content] == ["thinking", "text", "tool_use"]


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "lamp"}])
def test_a_forced_call_fits_its_schema(server, choice):
    choice = choice | {"disable_parallel_tool_use": True}
    request = BASE | {"tools": TOOLS, "tool_choice": choice, "extra_body": {"temperature": 0}}
    for message in whole_and_streamed(server, **request):
        (call,) = message.content
        assert (call.name, message.stop_reason) == ("lamp", "tool_use")
        assert call.input in ({"on": True}, {"on": False})


def test_parse_gives_the_model_asked_for(client):
    class Lamp(pydantic.BaseModel):
        on: bool

    message = client.messages.parse(**BASE, output_format=Lamp, extra_body={"temperature": 0})
    assert isinstance(message.parsed_output, Lamp)


def test_an_agents_history_reaches_the_model_as_the_same_chat(server, client):
    history = [
        {"role": "user", "content": [text("tin")]},
        {"role": "user", "content": "cup"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm", "signature": "x"},
                {"type": "redacted_thinking", "data": "secret"},
                text("Sure."),
                {"type": "tool_use", "id": "a", "name": "lamp", "input": {"on": True}},
                {"type": "tool_use", "id": "b", "name": "lamp", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "a", "content": [text("lit")]},
                {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True},
                text("Thanks"),
            ],
        },
        {"role": "system", "content": "Mention otters"},
    ]
    request = {"model": "tiny", "system": [text("Be brief")], "messages": history, "tools": TOOLS}
    message = client.beta.messages.create(**request, max_tokens=1)  # It adds ?beta=true.
    chat = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "tin\ncup"},
        {
            "role": "assistant",
            "content": "Sure.",
            "tool_calls": [chat_call("a", on=True), chat_call("b")],
        },
        {"role": "tool", "tool_call_id": "a", "content": "lit"},
        {"role": "tool", "tool_call_id": "b", "content": "Error:\nno"},
        {"role": "user", "content": "Thanks"},
        {"role": "system", "content": "Mention otters"},
    ]
    count = assert_prompt(server, message.id, chat, tools=CHAT_TOOLS)
    assert client.messages.count_tokens(**request).input_tokens == prompt_tokens(message) == count


def test_thinking_reaches_the_template(start_server):
    template = "{{ enable_thinking }} {% for m in messages %}{{ m.reasoning_content }}{% endfor %}."
    server = start_server(
        TINY_LLAMA,
        *("--chat-template", template, "--enable-log-requests"),
        env={"VLLM_LOGGING_LEVEL": "DEBUG"},
    )
    thought = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}]}
    for kind, prompt in [("adaptive", "True Hm."), ("disabled", "False Hm.")]:
        body = {"messages": [*HELLO, thought, *HELLO], "thinking": {"type": kind}, "max_tokens": 1}
        reply = server.http.post(MESSAGES, json=body).json()
        server.wait_for_log(f"Request {reply['id']} has the prompt: {prompt}\n")


def test_a_last_assistant_message_is_continued(server, client):
    chat = [*HELLO, {"role": "assistant", "content": "Once upon"}]
    message = client.messages.create(**SHORT | {"messages": chat})
    assert_prompt(server, message.id, chat, continue_final_message=True)
    unbegun = [*HELLO, {"role": "assistant", "content": ""}]
    assert_prompt(server, client.messages.create(**SHORT | {"messages": unbegun}).id, HELLO)


@pytest.mark.parametrize("as_blocks", [True, False])
def test_the_billing_header_does_not_defeat_the_cache(server, client, as_blocks):
    rules = f"Rule {as_blocks}: " + "be brief. " * 40
    for turn in range(2):
        parts = [f"x-anthropic-billing-header: cch={turn}", rules]
        system = [text(part) for part in parts] if as_blocks else "\n".join(parts)
        message = client.messages.create(**SHORT, system=system)
    count = assert_prompt(server, message.id, [{"role": "system", "content": rules}, *HELLO])
    assert message.usage.cache_read_input_tokens >= 0.9 * count


def test_max_tokens_shrinks_to_the_room_left(server):
    request = BASE | {"max_tokens": 8000, "system": "7" * 950, "extra_body": {"ignore_eos": True}}
    for message in whole_and_streamed(server, **request):
        assert message.stop_reason == "max_tokens"
        assert prompt_tokens(message) + message.usage.output_tokens == CONTEXT


def test_a_prompt_that_is_too_long_is_counted_and_refused_in_the_words_agents_know(client):
    request = {"model": "tiny", "messages": [{"role": "user", "content": "7" * 2000}]}
    count = client.messages.count_tokens(**request).input_tokens
    with pytest.raises(anthropic.BadRequestError) as refusal:
        client.messages.create(**request, max_tokens=1, stream=True)
    assert f"prompt is too long: {count} tokens > {CONTEXT - 1} maximum" in refusal.value.message


def user(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
BROKEN = {"properties": {"hue": 7}}


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": []}, "messages"),
        ({"messages": [None]}, "messages[0]"),
        ({"messages": [{"role": "owl", "content": "x"}]}, "messages[0].role"),
        ({"system": [PICTURE]}, "system[0].type"),
        ({"stop_sequences": [""]}, "stop_sequences"),
        ({"n": 2}, "n"),
        (user(text("a"), {"type": "text"}), "messages[0].content[1].text"),
        (
            user({"type": "document", "source": {"type": "url"}}),
            "messages[0].content[0].source.type",
        ),
        (user(PICTURE) | {"system": "It shifts the messages"}, "messages[0]"),
        ({"tools": [{"type": "web_search_20250305", "name": "search"}]}, "tools[0].type"),
        ({"tools": [{"name": "lamp"}]}, "tools[0].input_schema"),
        ({"tools": TOOLS, "tool_choice": {"type": "tool", "name": "fan"}}, "tool_choice"),
        ({"output_config": {"format": {"schema": BROKEN}}}, "output_config.format"),
    ],
)
def test_a_bad_request_names_the_clients_own_field(server, fields, blamed):
    response = server.http.post(MESSAGES, json=SHORT | {"stream": True} | fields)
    assert (response.status_code, response.json()["type"]) == (400, "error")
    error = response.json()["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", blamed)
    assert not any(ours in error["message"] for ours in ["'stop'", "response_format", ".function"])


def test_every_error_has_anthropics_shape(server):
    responses = {
        "authentication_error": server.http.post(MESSAGES, json=SHORT, headers={"x-api-key": "no"}),
        "not_found_error": server.http.post(MESSAGES, json=SHORT | {"model": "claude"}),
        "request_too_large": server.http.post(MESSAGES, content=b" " * 200_000),
        "invalid_request_error": server.http.get(f"{MESSAGES}/count_tokens"),
    }
    for kind, response in responses.items():
        assert (response.json()["type"], response.json()["error"]["type"]) == ("error", kind)
    assert [response.status_code for response in responses.values()] == [401, 404, 413, 405]


def test_a_client_that_leaves_ends_its_request_and_a_drain_is_an_error_to_retry():
    body = {"messages": HELLO} | ENDLESS
    with endless_server("--shutdown-timeout", 0) as server:
        with send_without_reading(server, MESSAGES, **body):
            wait_for_metric(server, "num_requests_running", 1)
        wait_for_metric(server, "num_requests_running", 0)

        with client_of(server) as client:
            stream = client.messages.create(
                **BASE, stream=True, extra_body=ENDLESS | {"model": None}
            )
            server.process.terminate()
            with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
                list(stream)
