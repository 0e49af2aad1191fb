"""Reasoning through the server, on a model that recites, with markers that are special tokens."""

import shutil

import pytest
from tokenizers import Tokenizer

from chat_client import calls_of, chat_both_ways, tool, tool_server_arguments
from harness import TINY_LLAMA, Server
from reciter import write_reciter

SPECIAL = ["<think>", "</think>", "[TOOL_CALLS]", "[ARGS]"]
PHRASES = ["Here's my thought process:", "Here is my response:"]
# A prompt's last token decides where the recital starts.
SCRIPTS = [
    ["?", "<think>", "h", "m", "</think>", "O", "<|im_start|>", "k", "[TOOL_CALLS]", "f"],
    ["f", "[ARGS]", "{", "}", "<|im_end|>"],
    ["!", "N", "o", "<|im_end|>"],
    ["#", PHRASES[0], "a", PHRASES[1], "b", "<|im_end|>"],
]
TEMPLATE = "{{ tools or '' }}{% for message in messages %}{{ message.content }}{% endfor %}"
TOOLS = [tool("f")]


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    source = tmp_path_factory.mktemp("tokenizer")
    tokenizer = Tokenizer.from_file(str(TINY_LLAMA / "tokenizer.json"))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(PHRASES)
    tokenizer.save(str(source / "tokenizer.json"))
    shutil.copy(TINY_LLAMA / "tokenizer_config.json", source)
    chains = [[tokenizer.token_to_id(token) for token in script] for script in SCRIPTS]
    return write_reciter(tmp_path_factory.mktemp("reciter"), source, 384, chains)


@pytest.fixture(scope="module")
def servers(reciter):
    flags = [reciter, *tool_server_arguments("mistral", TEMPLATE), "--reasoning-parser"]
    with (
        Server(*flags, "qwen3") as qwen3,
        Server(*flags, "deepseek_r1") as deepseek,
        Server(*flags, "granite") as granite,
    ):
        yield {"qwen3": qwen3, "deepseek_r1": deepseek, "granite": granite}


def user(text):
    return [{"role": "user", "content": text}]


def begun(text):
    return {"messages": [{"role": "assistant", "content": text}], "continue_final_message": True}


NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
YES = {"guided_choice": ["yes"]}


@pytest.mark.parametrize(
    ("parser", "fields", "reasoning", "content"),
    [
        ("qwen3", {"messages": user("?")}, "hm", "Okf{}"),
        ("qwen3", {"messages": user("?<think>")}, "hm", "Okf{}"),
        ("qwen3", {"messages": user("?"), "include_reasoning": False}, None, "Okf{}"),
        ("qwen3", {"messages": user("?"), "max_tokens": 2}, "h", None),
        ("qwen3", {"messages": user("<think>!")}, None, "No"),
        ("qwen3", begun("<think>h"), "m", "Okf{}"),
        ("deepseek_r1", {"messages": user("?")}, "hm", "Okf{}"),
        ("deepseek_r1", {"messages": user("h")}, "m", "Okf{}"),
        ("deepseek_r1", {"messages": user("!")}, "No", None),
        ("deepseek_r1", {"messages": user("!"), **NO_THINKING}, None, "No"),
        ("deepseek_r1", {"messages": user("<think></think>")}, None, "Okf{}"),
        ("deepseek_r1", begun("!"), None, "No"),
        ("granite", {"messages": user("#")}, "a", "b"),
        ("granite", {"messages": user("!")}, None, "No"),
        # A constraint holds from the end of the reasoning, or from the start if there is none.
        ("qwen3", {"messages": user("?"), **YES}, "hm", "yes"),
        ("qwen3", {"messages": user("!"), "guided_choice": ["No!"]}, None, "No!"),
        ("deepseek_r1", {"messages": user("h"), **YES}, "m", "yes"),
        ("deepseek_r1", {"messages": user("</think>"), **YES}, None, "yes"),
        ("granite", {"messages": user("#"), **YES}, "a", "yes"),
    ],
)
def test_reasoning_is_set_apart(servers, parser, fields, reasoning, content):
    message = chat_both_ways(servers[parser], **fields)["message"]
    assert (message["reasoning"], message["content"]) == (reasoning, content)


def test_only_the_special_tokens_that_a_parser_needs_reach_it(servers):
    choice = chat_both_ways(servers["qwen3"], messages=user("?"), tools=TOOLS)
    assert (choice["message"]["reasoning"], choice["message"]["content"]) == ("hm", "Ok")
    assert (calls_of(choice), choice["finish_reason"]) == ([("f", {})], "tool_calls")


@pytest.mark.parametrize("tool_choice", ["required", {"function": {"name": "f"}}])
def test_a_forced_call_follows_the_reasoning(servers, tool_choice):
    fields = {"tools": TOOLS, "tool_choice": tool_choice, "parallel_tool_calls": False}
    choice = chat_both_ways(servers["qwen3"], messages=user("?"), **fields)
    assert (choice["message"]["reasoning"], calls_of(choice)) == ("hm", [("f", {})])


@pytest.mark.parametrize("parser", ["qwen3", "deepseek_r1", "granite"])
def test_a_reply_cut_anywhere_streams_as_it_comes_whole(servers, parser):
    messages = user("#" if parser == "granite" else "?")
    for limit in range(1, 14):
        chat_both_ways(servers[parser], messages=messages, tools=TOOLS, max_tokens=limit)
    for stop in ["m", "think>", "k[", "}", "my r"]:
        chat_both_ways(servers[parser], messages=messages, tools=TOOLS, stop=stop)
