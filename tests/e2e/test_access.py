"""What a client may not do, what the log may not hold, and that a client's text stays text."""

import contextlib
import json
import re

import pytest

from agents import named_events
from api_client import (
    CHAT,
    COMPLETIONS,
    HELLO,
    INPUTS,
    connect,
    joined_text,
    post,
    read_to_end,
    stream,
)
from harness import TINY_LLAMA, Server
from mock_hub import REPOSITORY, MockHub, contents

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
FORGED_EVENTS = 'a\n\ndata: [DONE]\r\n\r\nevent: error\rdata: {"error": 1}\n\n: b'


def chats(text):
    """A short request with this text for each route that renders a template."""
    messages = [{"role": "user", "content": text}]
    return {
        CHAT: {"messages": messages, "max_tokens": 1},
        f"{CHAT}/batch": {"messages": [messages], "max_tokens": 1},
        "/invocations": {"messages": messages, "max_tokens": 1},
        "/tokenize": {"messages": messages},
        RESPONSES: {"input": text, "max_output_tokens": 1},
        MESSAGES: {"messages": messages, "max_tokens": 1},
        f"{MESSAGES}/count_tokens": {"messages": messages},
    }


@pytest.fixture(scope="module")
def guarded():
    """It sends back as many of a request's headers as it can."""
    flags = ["--root-path", "/llm", "--allow-credentials", "--enable-request-id-headers"]
    with Server(TINY_LLAMA, "--api-key", "sesame", *flags) as server:
        yield server


def test_options_needs_no_key_and_runs_no_route(guarded):
    paths = guarded.http.get("/openapi.json", headers={"x-api-key": "sesame"}).json()["paths"]
    preflight = {"Origin": "https://app.example", "Access-Control-Request-Method": "POST"}
    for path in paths:
        allowed = guarded.http.options(path, headers=preflight)
        assert (allowed.status_code, allowed.content) == (200, b"")
        assert guarded.http.options(path).status_code == 405


@pytest.mark.parametrize(
    "target",
    [
        "/openapi.json",
        "/health/../v1/models",
        "/health%2F..%2Fv1/models",
        "/health%00/v1/models",
        "/v1/models?/health",
        "/v1/models/health",
        "/llm/llm/v1/models",
    ],
)
def test_a_path_cannot_pass_for_a_probe(guarded, target):
    assert head_of(guarded, f"GET {target} HTTP/1.0")[0].startswith("HTTP/1.1 401")


@pytest.mark.parametrize(
    ("host", "flags", "warns"),
    [("127.0.0.1", [], False), ("127.1", [], True), ("127.1", ["--api-key", "sesame"], False)],
)
def test_a_host_that_may_be_open_to_others_is_warned_of(start_server, host, flags, warns):
    """127.1 is loopback too, but not in a spelling that the check trusts."""
    server = start_server(TINY_LLAMA, *flags, host=host)
    server.wait_for_log("Serving")
    assert bool(re.search("warning Anyone who can reach .* --api-key", server.log)) == warns


@pytest.mark.parametrize("path", chats(""))
def test_no_route_takes_a_template_from_an_untrusted_request(tiny_server, path):
    template = {"chat_template": "{{ raise_exception('It was run') }}"}
    refusal = tiny_server.http.post(path, json=chats("Hello")[path] | template)
    assert refusal.status_code == 400
    assert "--trust-request-chat-template" in refusal.json()["error"]["message"]
    # Among the variables, it is only a variable.
    assert post(tiny_server, path, **chats("Hello")[path], chat_template_kwargs=template)


def test_even_a_debug_log_holds_no_key_token_or_prompt(start_server, tmp_path):
    with contextlib.closing(MockHub()) as hub:
        hub.publish(contents(TINY_LLAMA))
        hub.token = "hush-token"
        env = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": None}
        flags = ["--api-key", "hush-key", "--log-level", "debug"]
        server = start_server(REPOSITORY, *flags, env=env | {"HF_TOKEN": hub.token})

    def status(path, key="hush-key", **content):
        headers = {"Authorization": f"Bearer {key}", "x-api-key": key}
        headers["Content-Type"] = "application/json"
        return server.http.post(path, headers=headers, **content).status_code

    for path, body in (chats("hush") | {COMPLETIONS: {"prompt": "hush"}}).items():
        assert status(path, json=body) == 200
        assert status(path, json=body, key="hush-wrong") == 401
        assert status(path, content=json.dumps(body)[:-1]) == 400
    for fault in [{"guided_regex": "(hush"}, {"guided_regex": "hush", "allowed_token_ids": [7]}]:
        assert status(COMPLETIONS, json={"prompt": "hush"} | fault) == 400
    assert server.stop() == 0
    assert " debug " in server.log
    assert "hush" not in server.log


def head_of(server, *lines):
    """The lines of the reply's head, ended wherever any client would see an end."""
    with connect(server) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        head = read_to_end(connection).partition(b"\r\n\r\n")[0]
    return re.split(r"\r\n|[\r\n\0]", head.decode())


@pytest.mark.parametrize("line_end", ["\r", "\n", "\0", "\r\n ", "%0d%0a"])
@pytest.mark.parametrize(
    "lines",
    [
        ["GET /llm?{} HTTP/1.0"],
        ["GET /health HTTP/1.0", "Origin: {}"],
        ["POST /tokenize HTTP/1.0", "x-api-key: sesame", "X-Request-Id: {}"],
        ["OPTIONS / HTTP/1.0", "Origin: a", "Access-Control-Request-Method: {}"],
        [
            *("OPTIONS / HTTP/1.0", "Origin: a", "Access-Control-Request-Method: GET"),
            "Access-Control-Request-Headers: {}",
        ],
    ],
    ids=["query", "origin", "request id", "method", "headers"],
)
def test_text_that_comes_back_in_a_header_cannot_add_one(guarded, lines, line_end):
    def head_with(text):
        return head_of(guarded, *(line.format(text) for line in lines))

    assert any(line.endswith("harmless") for line in head_with("harmless"))
    assert not any(line.startswith("Forged") for line in head_with(f"a{line_end}Forged:1"))


@pytest.mark.parametrize("path", INPUTS)
def test_a_reply_or_its_id_cannot_forge_an_event(tiny_server, path):
    fields = {"guided_choice": [FORGED_EVENTS], "max_tokens": 200, "request_id": '"}\\'}
    chunks = stream(tiny_server, path, **INPUTS[path], **fields)
    assert joined_text(chunks) == FORGED_EVENTS
    assert all(chunk["id"].endswith('-"}\\') for chunk in chunks)


def test_an_echoed_prompt_cannot_forge_an_event(tiny_server):
    """Unlike a reply, it comes in one chunk."""
    chunks = stream(tiny_server, COMPLETIONS, prompt=FORGED_EVENTS, echo=True, max_tokens=0)
    assert joined_text(chunks) == FORGED_EVENTS


def test_a_reply_cannot_forge_a_named_event(tiny_server):
    def events(path, **body):
        body |= {"guided_choice": [FORGED_EVENTS], "stream": True}
        response = tiny_server.http.post(path, json=body)
        assert "\r" not in response.text
        return named_events(response)

    response = events(RESPONSES, input="Hello", instructions=FORGED_EVENTS)[-1]["response"]
    assert response["output"][0]["content"][0]["text"] == response["instructions"] == FORGED_EVENTS
    deltas = [event.get("delta", {}) for event in events(MESSAGES, messages=HELLO, max_tokens=200)]
    assert "".join(delta.get("text", "") for delta in deltas) == FORGED_EVENTS
