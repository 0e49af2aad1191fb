"""Tool calls through the server. Their text is forced, so nothing depends on a model's skill."""

import json
import random
import re

import jsonschema
import pytest

from api_client import CHAT, HELLO, error_of, post, stream
from chat_client import calls_of, chat_both_ways, join_choice, tool, tool_server_arguments
from harness import TINY_LLAMA, Server, run_tokenmill

LAMP = tool("dim_lamp", box={"type": "object"}, note={"type": "string"})
CALLS = [("dim_lamp", {"box": {"qty": 3}, "note": '灯 "}🦩\n'}), ("dim_lamp", {})]
TEMPLATES = {
    "hermes": "hermes",
    "granite": "granite",
    "llama3_json": "llama3.1_json",
    "mistral": "mistral",
    "pythonic": "llama3.2_pythonic",
    "deepseek_v3": "deepseekv3",
    "qwen3_coder": "hermes",
}
QWEN_CALLS = (
    '<tool_call>\n<function=dim_lamp>\n<parameter=box>\n{"qty": 3}\n</parameter>\n'
    '<parameter=note>\n灯 "}🦩\n\n</parameter>\n</function>\n</tool_call>\n'
    "<tool_call>\n<function=dim_lamp>\n</function>\n</tool_call>"
)
END_OF_TURN = r"(<\|im_end\|>|<\|end_of_text\|>|<\|eot_id\|>|<｜end▁of▁sentence｜>)\n?$"


def hermes_text(calls):
    return "\n".join(
        f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
        for name, arguments in calls
    )


def prompt_for(server, messages, **fields):
    tokens = post(server, "/tokenize", messages=messages, **fields)["tokens"]
    return post(server, "/detokenize", tokens=tokens)["prompt"]


def force(server, text, **fields):
    return chat_both_ways(server, **{"tools": [LAMP], "guided_choice": [text]} | fields)


@pytest.fixture(scope="module")
def hermes():
    with Server(TINY_LLAMA, *tool_server_arguments("hermes")) as server:
        yield server


@pytest.fixture(scope="module", params=TEMPLATES)
def family(request):
    """A server, and CALLS as its template writes them, which its parser must read back."""
    template = f"tool_chat_template_{TEMPLATES[request.param]}.jinja"
    with Server(TINY_LLAMA, *tool_server_arguments(request.param, template)) as server:
        calls = [{"function": {"name": name, "arguments": json.dumps(a)}} for name, a in CALLS]
        history = [*HELLO, {"role": "assistant", "tool_calls": calls}]
        after = prompt_for(server, history, add_generation_prompt=False)
        text = re.sub(END_OF_TURN, "", after.removeprefix(prompt_for(server, HELLO)))
        yield server, QWEN_CALLS if request.param == "qwen3_coder" else text


def test_parallel_calls_are_parsed_and_can_be_replayed(family):
    server, text = family
    choice = force(server, text)
    assert calls_of(choice) == CALLS
    assert (choice["message"]["content"], choice["finish_reason"]) == (None, "tool_calls")

    ids = [call["id"] for call in choice["message"]["tool_calls"]]
    pattern = "[0-9A-Za-z]{9}" if "[TOOL_CALLS]" in text else "chatcmpl-tool-[0-9a-f]{32}"
    assert len(set(ids)) == 2
    assert all(re.fullmatch(pattern, call_id) for call_id in ids)
    results = [{"role": "tool", "tool_call_id": i, "content": f"dimmed by {i}"} for i in ids]
    prompt = prompt_for(server, [*HELLO, choice["message"], *results], tools=[LAMP])
    assert all(result["content"] in prompt for result in results)
    assert "None" not in prompt


def test_a_damaged_or_cut_reply_streams_as_it_comes_whole(family):
    """Seeded sampling also varies how the forced text falls into tokens."""
    server, text = family
    draw = random.Random(1)
    for seed in range(5):
        start, end = sorted(draw.sample(range(len(text)), 2))
        damaged = draw.choice(["", "Well, "]) + text[:end] + text[draw.choice([start, end + 1]) :]
        limit = draw.choice([500, draw.randrange(1, len(text))])
        force(server, damaged, temperature=1, seed=seed, n=2, max_tokens=limit)


def test_a_call_cut_by_max_tokens_ends_with_length(hermes):
    text = '<tool_call>{"name":"f","arguments":{"a":1}}</tool_call>'
    choices = [force(hermes, text, max_tokens=limit) for limit in range(1, len(text) + 2)]
    reasons = [choice["finish_reason"] for choice in choices]
    cut = reasons.index("tool_calls")
    assert set(reasons[:cut]) == {"length"}
    assert set(reasons[cut:]) == {"tool_calls"}
    calls = [call for choice in choices for call in choice["message"]["tool_calls"]]
    arguments = {call["function"]["arguments"] for call in calls}
    assert len(arguments) > 2
    assert all('{"a":1}'.startswith(text) for text in arguments)


@pytest.mark.parametrize(
    ("stop", "arguments", "finish_reason"),
    [("qty", '{"box": {"', "stop"), ("</tool_call>", '{"box": {"qty": 3}}', "tool_calls")],
)
def test_a_stop_string_ends_a_call_well_only_after_its_arguments(
    hermes, stop, arguments, finish_reason
):
    choice = force(hermes, hermes_text([("dim_lamp", {"box": {"qty": 3}})]), stop=stop)
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == arguments
    assert choice["finish_reason"] == finish_reason


def test_a_raw_line_break_in_long_arguments_is_escaped(hermes):
    calls = [("dim_lamp", {"note": "a" * 130 + "\nb"})]
    text = hermes_text(calls).replace("\\n", "\n")
    assert calls_of(force(hermes, text)) == calls


def test_text_around_calls_is_kept(hermes):
    choice = force(hermes, f"Wait.\n{hermes_text(CALLS)} Done.")
    assert (choice["message"]["content"], calls_of(choice)) == ("Wait.\n Done.", CALLS)


def test_a_garbled_call_is_content(hermes):
    text = '<tool_call>{"name": "dim_lamp", "arguments": {"box": }}</tool_call>'
    choice = force(hermes, text)
    assert (choice["message"]["content"], calls_of(choice)) == (text, [])
    assert choice["finish_reason"] == "stop"


def test_an_unused_tool_leaves_one_finish_reason_for_each_choice(hermes):
    body = {"messages": HELLO, "tools": [LAMP], "tool_choice": "auto", "n": 20, "max_tokens": 8}
    choices = [choice for chunk in stream(hermes, CHAT, **body) for choice in chunk["choices"]]
    for index in range(20):
        reply = join_choice([choice for choice in choices if choice["index"] == index])
        assert reply["finish_reason"] in ("stop", "length")


def test_text_that_a_parser_holds_back_keeps_its_logprobs(hermes):
    body = {"tools": [LAMP], "guided_choice": [hermes_text(CALLS)], "logprobs": True}
    chunks = stream(hermes, CHAT, messages=HELLO, temperature=0, **body)
    lists = [chunk["choices"][0]["logprobs"] for chunk in chunks]
    entries = [entry for logprobs in lists if logprobs for entry in logprobs["content"]]
    assert entries == chat_both_ways(hermes, **body)["logprobs"]["content"]


def test_one_call_is_kept_when_parallel_calls_are_off(hermes):
    assert calls_of(force(hermes, hermes_text(CALLS), parallel_tool_calls=False)) == CALLS[:1]


@pytest.mark.parametrize("fields", [{"tool_choice": "none"}, {"tools": []}])
def test_nothing_is_parsed_unless_tools_may_be_called(hermes, fields):
    assert force(hermes, hermes_text(CALLS), **fields)["message"]["content"] == hermes_text(CALLS)


def test_tools_can_be_left_out_of_the_prompt_for_choice_none(hermes, start_server):
    fields = {"tools": [LAMP], "tool_choice": "none"}
    assert "dim_lamp" in prompt_for(hermes, HELLO, **fields)
    flag = "--exclude-tools-when-tool-choice-none"
    server = start_server(TINY_LLAMA, *tool_server_arguments("hermes"), flag)
    assert "dim_lamp" not in prompt_for(server, HELLO, **fields)


def with_definition(name, definition):
    """Each has a `$defs` entry of the same name, as Pydantic's models often do."""
    result = tool(name, value={"$ref": "#/$defs/Value"})
    result["function"]["parameters"]["$defs"] = {"Value": definition}
    return result


FORCIBLE = [
    with_definition("set_hue", {"enum": ["red", "größer"]}),
    with_definition("set-level", {"type": "integer", "minimum": 1, "maximum": 9}),
    {"type": "function", "function": {"name": 'wait "灯"'}},
]


def check_against_schemas(calls):
    functions = {entry["function"]["name"]: entry["function"] for entry in FORCIBLE}
    for name, arguments in calls:
        jsonschema.validate(arguments, functions[name].get("parameters", {"const": {}}))


@pytest.mark.parametrize("named", FORCIBLE, ids=range(3))
def test_a_named_call_needs_no_parser_or_template(tiny_server, named):
    name = named["function"]["name"]
    choice = chat_both_ways(
        tiny_server,
        tools=FORCIBLE,
        tool_choice={"type": "function", "function": {"name": name}},
        response_format={"type": "json_object"},
        stop=["}"],
    )
    assert [called for called, _ in calls_of(choice)] == [name]
    check_against_schemas(calls_of(choice))
    assert (choice["message"]["content"], choice["finish_reason"]) == ("", "stop")
    tiny_server.wait_for_log("does not show tools")


@pytest.mark.parametrize("parallel", [True, False])
def test_required_calls_keep_each_to_its_own_schema(tiny_server, parallel):
    fields = {"tools": FORCIBLE, "tool_choice": "required", "parallel_tool_calls": parallel}
    choices = [chat_both_ways(tiny_server, temperature=9, seed=n, **fields) for n in range(16)]
    assert {choice["finish_reason"] for choice in choices} == {"tool_calls"}
    calls = [call for choice in choices for call in calls_of(choice)]
    check_against_schemas(calls)
    assert len({name for name, _ in calls}) == len(FORCIBLE)
    assert (len(calls) > len(choices)) == parallel


def test_tools_that_the_template_would_drop_are_refused(start_server):
    server = start_server(TINY_LLAMA, "--enable-auto-tool-choice", "--tool-call-parser", "hermes")
    messages = [{"role": "user", "content": "Use dim_lamp"}]
    error = error_of(server.http.post(CHAT, json={"messages": messages, "tools": [LAMP]}))
    assert error["param"] == "tools"
    assert "--chat-template" in error["message"]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({}, "tool_choice", "requires --enable-auto-tool-choice and --tool-call-parser"),
        ({"tool_choice": "any"}, "tool_choice", "'required'"),
        ({"tool_choice": "required", "tools": []}, "tool_choice", "needs 'tools'"),
        ({"tool_choice": {"function": {"name": "f"}}}, "tool_choice", "not among"),
        ({"tool_choice": {"type": "allowed_tools"}}, "tool_choice.type", "'function'"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type", "'function'"),
        ({"tools": [{"function": {}}]}, "tools[0].function.name", "required"),
        ({"tool_choice": "required", "guided_regex": "a"}, "guided_regex", "Only one"),
        ({"tool_choice": "required", "tools": [tool("f", a=7)]}, "tools", "schema"),
        ({"tool_choice": "required", "tools": [tool("f", a={"pattern": "([a-"})]}, "tools", ""),
        ({"function_call": {"name": "f"}}, "function_call", "use 'tool_choice'"),
        ({"functions": [{"name": "f"}]}, "functions", "use 'tools'"),
    ],
)
def test_bad_tool_requests_are_refused(tiny_server, fields, param, words):
    body = {"messages": HELLO, "tools": [LAMP], "stream": True} | fields
    error = error_of(tiny_server.http.post(CHAT, json=body))
    assert error["param"] == param
    assert words in error["message"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--enable-auto-tool-choice"], "needs --tool-call-parser"),
        (["--tool-call-parser", "hermez"], "choose one of: hermes, granite"),
        (["--reasoning-parser", "r1"], "choose one of: deepseek_r1"),
    ],
)
def test_bad_parser_flags_stop_the_start(arguments, words):
    result = run_tokenmill("serve", TINY_LLAMA, "--host", "127.0.0.1", "--port", 0, *arguments)
    assert result.returncode != 0
    assert words in result.stderr
