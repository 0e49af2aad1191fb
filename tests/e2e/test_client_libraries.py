"""Tools and structured output as the openai, LangChain and LiteLLM libraries use them."""

import json
import os
from typing import Literal

import openai
import pydantic
import pytest

from api_client import HELLO, openai_client
from chat_client import tool_server_arguments
from harness import TINY_LLAMA, Server

# Set before these libraries load, so that nothing leaves this machine.
os.environ |= {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
}


pytestmark = pytest.mark.filterwarnings("ignore:Item", "ignore:Accessing the")  # LiteLLM's own


class Lamp(pydantic.BaseModel):
    room: Literal["hall", "küche"]


class DimLamp(pydantic.BaseModel):
    """Dims a lamp."""

    lamp: Lamp
    slowly: bool


TOOLS = [openai.pydantic_function_tool(DimLamp)]
DIMMINGS = [DimLamp(lamp=Lamp(room=room), slowly=True) for room in ["hall", "küche"]]
TWO_CALLS = "".join(
    f'<tool_call>{{"name": "DimLamp", "arguments": {dimming.model_dump_json()}}}</tool_call>'
    for dimming in DIMMINGS
)
FORCE_CALLS = {"guided_choice": [TWO_CALLS]}


@pytest.fixture(scope="module")
def server():
    flags = ["--served-model-name", "tiny", "--max-model-len", 2048]
    with Server(TINY_LLAMA, *flags, *tool_server_arguments("hermes")) as server:
        yield server


@pytest.fixture(scope="module")
def langchain(server):
    from langchain_openai import ChatOpenAI

    def make(**settings):
        return ChatOpenAI(
            base_url=f"{server.url}/v1", api_key="unused", model="tiny", temperature=0, **settings
        )

    return make


@pytest.fixture(scope="module")
def litellm():
    import litellm

    litellm.telemetry = False
    litellm.disable_hf_tokenizer_download = True
    return litellm


def test_openai_parses_a_reply_into_a_model(server):
    reply = openai_client(server).chat.completions.parse(
        model="tiny", messages=HELLO, response_format=DimLamp, temperature=0
    )
    assert isinstance(reply.choices[0].message.parsed, DimLamp)


def test_openai_parses_a_required_call(server):
    reply = openai_client(server).chat.completions.parse(
        model="tiny", messages=HELLO, tools=TOOLS, tool_choice="required", parallel_tool_calls=False
    )
    (call,) = reply.choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, DimLamp)


def test_openai_streams_calls_and_sends_their_results(server):
    completions = openai_client(server).chat.completions
    with completions.stream(
        model="tiny", messages=HELLO, tools=TOOLS, extra_body=FORCE_CALLS
    ) as events:
        done = [event for event in events if event.type == "tool_calls.function.arguments.done"]
        choice = events.get_final_completion().choices[0]
    assert [event.parsed_arguments for event in done] == DIMMINGS
    assert choice.finish_reason == "tool_calls"

    calls = choice.message.tool_calls
    results = [{"role": "tool", "tool_call_id": call.id, "content": "dimmed"} for call in calls]
    reply = completions.create(
        model="tiny",
        messages=[*HELLO, choice.message, *results],
        tools=TOOLS,
        extra_body={"guided_choice": ["Both are dim."]},
    )
    assert reply.choices[0].message.content == "Both are dim."


def test_langchain_calls_tools_whole_and_streamed(langchain):
    model = langchain(extra_body=FORCE_CALLS).bind_tools([DimLamp])
    first, *others = model.stream("Hello")
    for reply in [model.invoke("Hello"), sum(others, first)]:
        assert [DimLamp(**call["args"]) for call in reply.tool_calls] == DIMMINGS
        results = [
            {"role": "tool", "tool_call_id": call["id"], "content": "dimmed"}
            for call in reply.tool_calls
        ]
        answer = langchain(extra_body={"guided_choice": ["Done"]}).invoke([*HELLO, reply, *results])
        assert answer.content == "Done"


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain_gets_structured_output(langchain, method):
    model = langchain().with_structured_output(DimLamp, method=method)
    assert isinstance(model.invoke("Hello"), DimLamp)


@pytest.mark.parametrize("provider", ["hosted_vllm", "openai"])
def test_litellm_calls_tools_whole_and_streamed(server, litellm, provider):
    request = {
        "model": f"{provider}/tiny",
        "api_base": f"{server.url}/v1",
        "api_key": "unused",
        "messages": HELLO,
        "tools": TOOLS,
        "extra_body": FORCE_CALLS,
    }
    chunks = list(
        litellm.completion(stream=True, stream_options={"include_usage": True}, **request)
    )
    for reply in [litellm.completion(**request), litellm.stream_chunk_builder(chunks)]:
        calls = reply.choices[0].message.tool_calls
        assert [DimLamp(**json.loads(call.function.arguments)) for call in calls] == DIMMINGS
        assert reply.choices[0].finish_reason == "tool_calls"


def test_litellm_falls_back_to_a_longer_context(server, tiny_server, litellm):
    def deployment(name, server):
        settings = {
            "model": "hosted_vllm/tiny",
            "api_base": f"{server.url}/v1",
            "api_key": "unused",
        }
        return {"model_name": name, "litellm_params": settings}

    deployments = [deployment("short", server), deployment("long", tiny_server)]
    request = {"messages": HELLO, "max_tokens": 3000, "extra_body": {"guided_choice": ["Hi"]}}
    with pytest.raises(litellm.ContextWindowExceededError):
        litellm.Router(deployments, num_retries=0).completion("short", **request)
    router = litellm.Router(
        deployments, context_window_fallbacks=[{"short": ["long"]}], num_retries=0
    )
    assert router.completion("short", **request).choices[0].message.content == "Hi"
