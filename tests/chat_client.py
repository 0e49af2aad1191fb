"""Shorthand for the tests of tool calls and reasoning."""

import json

from api_client import CHAT, HELLO, post, stream


def tool(name, **parameters):
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def tool_server_arguments(parser, template="tool_chat_template_hermes.jinja"):
    return ["--enable-auto-tool-choice", "--tool-call-parser", parser, "--chat-template", template]


def join_choice(choices):
    """One choice's chunks as a client joins them. It checks their shape on the way."""
    *unfinished, last = choices
    assert all(choice["finish_reason"] is None for choice in unfinished)
    reply = {"reasoning": "", "content": "", "calls": [], "finish_reason": last["finish_reason"]}
    ids = set()
    for delta in (choice["delta"] for choice in choices):
        assert delta.get("reasoning") == delta.get("reasoning_content")
        reply["reasoning"] += delta.get("reasoning", "")
        reply["content"] += delta.get("content", "")
        for call in delta.get("tool_calls", []):
            if "id" in call:
                assert (call["type"], call["id"] in ids) == ("function", False)
                ids.add(call["id"])
                reply["calls"].append([call["function"]["name"], ""])
            else:
                assert call["function"].keys() == {"arguments"}
            assert call["index"] == len(reply["calls"]) - 1
            reply["calls"][-1][1] += call["function"]["arguments"]
    return reply


def summarize_choice(choice):
    message = choice["message"]
    assert message["reasoning"] == message["reasoning_content"]
    functions = [call["function"] for call in message["tool_calls"]]
    return {
        "reasoning": message["reasoning"] or "",
        "content": message["content"] or "",
        "calls": [[function["name"], function["arguments"]] for function in functions],
        "finish_reason": choice["finish_reason"],
    }


def chat_both_ways(server, **fields):
    """The first choice, once each choice's stream has been seen to join to its whole reply."""
    body = {"messages": HELLO, "temperature": 0} | fields
    whole = post(server, CHAT, **body)["choices"]
    streamed = [choice for chunk in stream(server, CHAT, **body) for choice in chunk["choices"]]
    for choice in whole:
        own = [part for part in streamed if part["index"] == choice["index"]]
        assert join_choice(own) == summarize_choice(choice)
    return whole[0]


def calls_of(choice):
    return [(name, json.loads(text)) for name, text in summarize_choice(choice)["calls"]]
