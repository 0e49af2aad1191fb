"""/v1/responses, through OpenAI's own client."""

import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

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
from api_client import CHAT, HELLO, error_of, openai_client, post, wait_for_metric
from harness import TINY_LLAMA, wait_until

RESPONSES = "/v1/responses"
TOOLS = [{"type": "function", "name": "lamp", "description": "Switch", "parameters": LAMP}]
BASE = {"model": "tiny", "input": "Hello", "temperature": 0, "max_output_tokens": 200}
SHORT = BASE | {"max_output_tokens": 1}
FOREVER = BASE | {"max_output_tokens": 200_000, "extra_body": {"ignore_eos": True}}
EVENTS = pydantic.TypeAdapter(list[ResponseStreamEvent])


class Lamp(pydantic.BaseModel):
    on: bool


@pytest.fixture(scope="module")
def server():
    flags = ("--max-model-len", 400_000, "--responses-store-bytes", 50_000)
    with tool_server(TINY_LLAMA, *flags, env={"VLLM_ENABLE_RESPONSES_API_STORE": 1}) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with openai_client(server) as opened:
        yield opened


def forcing(text):
    return {"extra_body": {"guided_choice": [text]}}


def test_text_whole_and_through_the_streaming_helper(server, client):
    request = BASE | forcing("red 🦩 green") | {"instructions": "Be brief", "metadata": {"a": "b"}}
    whole = client.responses.create(**request)
    with client.responses.stream(**request) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        streamed = stream.get_final_response()
    assert len(deltas) > 1
    assert "".join(deltas) == "red 🦩 green"
    for response in [whole, streamed]:
        assert (response.output_text, response.status) == ("red 🦩 green", "completed")
        assert (response.id[:5], response.metadata) == ("resp_", {"a": "b"})
        count = assert_prompt(
            server, response.id, [{"role": "system", "content": "Be brief"}, *HELLO]
        )
        assert response.usage.total_tokens == count + response.usage.output_tokens


def test_reasoning_text_and_calls_come_as_items(scripted):
    with openai_client(scripted) as client:
        whole = client.responses.create(**BASE, tools=TOOLS)
        with client.responses.stream(**BASE, tools=TOOLS) as stream:
            streamed = stream.get_final_response()
    for response in [whole, streamed]:
        reasoning, message, *calls = response.output
        assert (reasoning.content[0].text, message.content[0].text) == (THOUGHT, WORDS)
        assert [(call.name, json.loads(call.arguments)) for call in calls] == [
            ("lamp", {"on": True}),
            ("lamp", {}),
        ]
        assert len({call.call_id for call in calls}) == 2
        assert response.usage.output_tokens_details.reasoning_tokens == 2


def without_ids(items):
    return [{key: item[key] for key in item.keys() - {"id", "call_id"}} for item in items]


def expected_event_types(item):
    if item["type"] == "function_call":
        inner = ["function_call_arguments.done"]
    else:
        inner = ["content_part.added", f"{item['content'][0]['type']}.done", "content_part.done"]
    return ["output_item.added", *inner, "output_item.done"]


@pytest.mark.parametrize("cap", range(1, len(SCRIPT) + 2))
def test_a_stream_cut_anywhere_is_well_formed_and_adds_up_to_the_whole(scripted, cap):
    is_cut = cap <= len(SCRIPT)
    body = BASE | {"tools": TOOLS, "max_output_tokens": cap if is_cut else None, "top_logprobs": 1}
    whole = post(scripted, RESPONSES, **body)
    events = named_events(scripted.http.post(RESPONSES, json=body | {"stream": True}))
    Response.model_validate(whole)
    EVENTS.validate_python(events)

    assert whole["status"] == ("incomplete" if is_cut else "completed")
    assert whole["incomplete_details"] == ({"reason": "max_output_tokens"} if is_cut else None)
    assert without_ids(events[-1]["response"]["output"]) == without_ids(whole["output"])
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    outline = [e["type"].removeprefix("response.") for e in events if "delta" not in e]
    inner = [kind for item in whole["output"] for kind in expected_event_types(item)]
    assert outline == ["created", "in_progress", *inner, whole["status"]]
    for index, item in enumerate(whole["output"]):
        joined = "".join(e["delta"] for e in events if "delta" in e and e["output_index"] == index)
        assert joined == (item["content"][0]["text"] if "content" in item else item["arguments"])


def test_parse_gives_the_model_asked_for(client):
    assert isinstance(client.responses.parse(**BASE, text_format=Lamp).output_parsed, Lamp)
    with client.responses.stream(**BASE, text_format=Lamp) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Lamp)


def test_a_named_call_is_parsed_by_the_client(client):
    response = client.responses.parse(
        **BASE,
        tools=[openai.pydantic_function_tool(Lamp)],
        tool_choice={"type": "function", "name": "Lamp"},
    )
    (call,) = response.output
    assert isinstance(call.parsed_arguments, Lamp)


def test_logprobs_are_those_of_the_same_chat(server):
    fields = {"top_logprobs": 2, "temperature": 0, "guided_choice": ["red green"]}
    chat = post(server, CHAT, messages=HELLO, logprobs=True, **fields)
    response = post(server, RESPONSES, input="Hello", **fields)
    (message,) = response["output"]
    assert message["content"][0]["logprobs"] == chat["choices"][0]["logprobs"]["content"][:-1]


def test_logprobs_stay_with_their_own_text(scripted):
    message = post(scripted, RESPONSES, **BASE, tools=TOOLS, top_logprobs=1)["output"][1]
    tokens = [entry["token"] for entry in message["content"][0]["logprobs"]]
    assert tokens == ["</think>", "One mo", "ment."]


def test_a_response_whose_call_was_cut_can_be_followed(server, client):
    named = {"tools": TOOLS, "tool_choice": {"type": "function", "name": "lamp"}}
    cut = client.responses.create(**BASE | {"max_output_tokens": 4}, **named)
    assert [(item.type, item.status) for item in cut.output] == [("function_call", "incomplete")]
    after = client.responses.create(**SHORT, previous_response_id=cut.id)
    assert_prompt(server, after.id, [*HELLO, {"role": "assistant", "content": ""}, *HELLO])


def test_output_items_go_back_in_as_one_turn(scripted):
    with openai_client(scripted) as client:
        first = client.responses.create(**BASE, tools=TOOLS)
        ids = [call.call_id for call in first.output[2:]]
        results = [
            {"type": "function_call_output", "call_id": ids[0], "output": "lit"},
            {
                "type": "function_call_output",
                "call_id": ids[1],
                "output": [{"type": "input_text", "text": "no"}],
            },
        ]
        second = client.responses.create(
            **SHORT | {"input": [*HELLO, *first.output, *results]}, tools=TOOLS
        )
    calls = [chat_call(ids[0], on=True), chat_call(ids[1])]
    chat = [
        *HELLO,
        {"role": "assistant", "content": WORDS, "tool_calls": calls},
        {"role": "tool", "tool_call_id": ids[0], "content": "lit"},
        {"role": "tool", "tool_call_id": ids[1], "content": "no"},
    ]
    assert_prompt(scripted, second.id, chat, tools=CHAT_TOOLS)


def test_an_unfinished_message_is_continued(server, client):
    begun = {"role": "assistant", "content": "Once upon"}
    response = client.responses.create(
        **SHORT | {"input": [*HELLO, begun | {"status": "incomplete"}]}
    )
    assert_prompt(server, response.id, [*HELLO, begun], continue_final_message=True)


def test_a_chain_of_responses_keeps_the_turns_but_not_the_instructions(server, client):
    first = client.responses.create(**BASE, **forcing("Hi"), instructions="Be brief")
    second = client.responses.create(
        **BASE | {"input": "Again"}, **forcing("Ho"), previous_response_id=first.id
    )
    third = client.responses.create(**SHORT | {"input": "More"}, previous_response_id=second.id)
    turns = zip(["user", "assistant"] * 3, ["Hello", "Hi", "Again", "Ho", "More"], strict=False)
    assert_prompt(server, third.id, [{"role": role, "content": text} for role, text in turns])
    assert client.responses.retrieve(second.id) == second


def test_what_is_deleted_or_not_stored_is_not_found(client):
    deleted = client.responses.create(**SHORT)
    client.responses.delete(deleted.id)
    for response in [deleted, client.responses.create(**SHORT, store=False)]:
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(response.id)
        with pytest.raises(openai.NotFoundError, match=response.id):
            client.responses.create(**SHORT, previous_response_id=response.id)


def test_a_client_cannot_choose_a_stored_id(client):
    same = {"extra_headers": {"X-Request-Id": "mine"}}
    assert "mine" not in client.responses.create(**SHORT, **same).id
    assert client.responses.create(**SHORT, **same, store=False).id == "resp_mine"


def test_a_full_store_forgets_the_least_recently_used_but_not_what_runs(client):
    running = client.responses.create(**FOREVER, background=True)
    large = SHORT | {"metadata": {"padding": "x" * 20_000}}
    used, idle = (client.responses.create(**large) for _ in range(2))
    client.responses.retrieve(used.id)
    newest = client.responses.create(**large)
    assert [client.responses.retrieve(kept.id) for kept in (used, newest)] == [used, newest]
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve(idle.id)
    assert client.responses.retrieve(running.id).status == "in_progress"
    client.responses.delete(running.id)


def test_a_background_response_is_fetched_later(client):
    started = client.responses.create(**BASE, **forcing("Later"), background=True)
    assert (started.status, started.output) == ("in_progress", [])
    wait_until(lambda: client.responses.retrieve(started.id).status == "completed", "the response")
    assert client.responses.retrieve(started.id).output_text == "Later"
    with pytest.raises(openai.BadRequestError, match="already finished"):
        client.responses.cancel(started.id)


def test_a_background_response_outlives_its_stream_until_it_is_cancelled(server, client):
    with client.responses.create(**FOREVER, background=True, stream=True) as stream:
        response_id = next(stream).response.id
    with pytest.raises(openai.BadRequestError, match="not finished"):
        client.responses.create(**SHORT, previous_response_id=response_id)
    wait_for_metric(server, "num_requests_running", 1)
    for _ in range(2):
        assert client.responses.cancel(response_id).status == "cancelled"
    wait_for_metric(server, "num_requests_running", 0)
    assert client.responses.retrieve(response_id).status == "cancelled"


def test_any_other_ends_when_its_client_leaves(server, client):
    with client.responses.create(**FOREVER, stream=True):
        wait_for_metric(server, "num_requests_running", 1)
    wait_for_metric(server, "num_requests_running", 0)


def test_without_a_store_errors_name_its_switch(tiny_server):
    assert post(tiny_server, RESPONSES, **SHORT, store=True)["store"] is False
    errors = [
        error_of(tiny_server.http.post(RESPONSES, json=SHORT | {"background": True})),
        error_of(tiny_server.http.post(RESPONSES, json=SHORT | {"previous_response_id": "a"})),
        error_of(tiny_server.http.get(f"{RESPONSES}/a"), 404),
    ]
    assert all("VLLM_ENABLE_RESPONSES_API_STORE=1" in error["message"] for error in errors)


def test_a_long_input_is_refused_unless_it_may_be_cut(scripted):
    body = BASE | {"input": "7" * 3000}
    error = error_of(scripted.http.post(RESPONSES, json=body))
    assert error["param"] == "input"
    assert error["message"].startswith("This model's maximum context length is 2048")
    assert post(scripted, RESPONSES, **body, truncation="auto")["usage"]["input_tokens"] == 1848


@pytest.mark.parametrize("limit", [None, 2047, 4096])
def test_a_prompt_that_fits_is_never_cut(scripted, limit):
    body = BASE | {"max_output_tokens": limit, "truncation": "auto"}
    count = post(scripted, "/tokenize", messages=HELLO)["count"]
    assert post(scripted, RESPONSES, **body)["usage"]["input_tokens"] == count


CALL = {"type": "function_call", "call_id": "a", "name": "lamp"}


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": [{"role": "user"}]}, "input[0].content"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "input[0].content[0].type",
        ),
        ({"input": [*HELLO, CALL | {"arguments": "{"}], "instructions": "Shift"}, "input[1]"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "name": "fan"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": 7}}}}, "text.format"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"background": True, "store": False}, "store"),
        ({"top_p": 2}, "top_p"),
    ],
)
def test_a_bad_request_names_the_clients_own_field(server, fields, blamed):
    error = error_of(server.http.post(RESPONSES, json=SHORT | {"stream": True} | fields))
    assert error["param"] == blamed
    assert not any(ours in error["message"] for ours in ["messages", "response_format"])
