"""Servers and helpers for the tests of the APIs that are translated to chat."""

import json
import shutil

from tokenizers import Tokenizer

from api_client import NO_SPECULATION, post
from harness import TINY_LLAMA, Server
from reciter import write_reciter

LAMP = {
    "type": "object",
    "properties": {"on": {"type": "boolean"}},
    "required": ["on"],
    "additionalProperties": False,
}
CHAT_TOOLS = [
    {"type": "function", "function": {"name": "lamp", "description": "Switch", "parameters": LAMP}}
]
THOUGHT = "It is dark 🦉"
WORDS = "One moment."
SCRIPT = [
    *("<think>", "It is", " dark 🦉", "</think>", "One mo", "ment."),
    *('<tool_call>{"name": "lamp", "arguments": {"on"', ": true}}</tool_call>"),
    '<tool_call>{"name": "lamp", "arguments": {}}</tool_call>',
]


def tool_server(model, *arguments, env=None):
    return Server(
        model,
        *("--served-model-name", "tiny", "--chat-template", "tool_chat_template_hermes.jinja"),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes", "--enable-log-requests"),
        *NO_SPECULATION,
        *arguments,
        env={"VLLM_LOGGING_LEVEL": "DEBUG", "VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1} | (env or {}),
    )


def scripted_server(folder):
    """Its model answers any chat with SCRIPT, a token for each piece."""
    tokenizer = Tokenizer.from_file(str(TINY_LLAMA / "tokenizer.json"))
    tokenizer.add_tokens(SCRIPT)
    source = folder / "tokenizer"
    source.mkdir()
    tokenizer.save(str(source / "tokenizer.json"))
    shutil.copy(TINY_LLAMA / "tokenizer_config.json", source)
    last_of_prompt = tokenizer.encode("<|im_start|>assistant\n").ids[-1]
    chain = [last_of_prompt, *map(tokenizer.token_to_id, [*SCRIPT, "<|im_end|>"])]
    write_reciter(folder, source, tokenizer.get_vocab_size(), [chain])
    return tool_server(folder, "--reasoning-parser", "qwen3", "--max-model-len", 2048)


def chat_call(call_id, **arguments):
    function = {"name": "lamp", "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def as_logged(text):
    """The log escapes control characters, so that each event is one line."""
    escapes = {code: f"\\x{code:02x}" for code in [*range(32), 127] if code != ord("\t")}
    return text.translate(escapes | {ord("\n"): "\\n"})


def assert_prompt(server, reply_id, messages, **fields):
    """The request behind `reply_id` had the very prompt that this chat has."""
    tokens = post(server, "/tokenize", messages=messages, **fields)["tokens"]
    expected = as_logged(post(server, "/detokenize", tokens=tokens)["prompt"])
    marker = f"Request {reply_id} has the prompt: "
    server.wait_for_log(marker)
    assert server.log.split(marker)[1][: len(expected) + 1] == expected + "\n"
    return len(tokens)


def named_events(response):
    """The events of a stream in which each is named after its type."""
    assert response.status_code == 200, response.text
    events = []
    for text in response.text.split("\n\n")[:-1]:
        if not text.startswith(":"):
            name, data = text.split("\n")
            events.append(json.loads(data.removeprefix("data: ")))
            assert name == f"event: {events[-1]['type']}"
    return events
