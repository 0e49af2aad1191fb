"""Shorthand for the tests that talk to a server."""

import json
import socket

import openai
from prometheus_client.parser import text_string_to_metric_families

from harness import TINY_LLAMA, Server, wait_until

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
INPUTS = {COMPLETIONS: {"prompt": "Hello"}, CHAT: {"messages": HELLO}}

# With the context of `endless_server`, this runs for longer than any test waits.
ENDLESS = {"max_tokens": 200_000, "ignore_eos": True}
NO_SPECULATION = ("--speculative-config", '{"num_speculative_tokens": 0}')


def endless_server(*arguments):
    environment = {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}
    return Server(
        TINY_LLAMA, "--max-model-len", 400_000, *NO_SPECULATION, *arguments, env=environment
    )


def openai_client(server, api_key="unused"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=api_key, max_retries=0)


def post(server, path, **body):
    response = server.http.post(path, json=body)
    assert response.status_code == 200, response.text
    return response.json()


def complete(server, prompt, **fields):
    """The first choice. Greedy, unless the fields say otherwise."""
    return post(server, COMPLETIONS, **{"prompt": prompt, "temperature": 0} | fields)["choices"][0]


def parse_events(text):
    *events, last, rest = (event for event in text.split("\n\n") if not event.startswith(":"))
    assert (last, rest) == ("data: [DONE]", "")
    assert all(event.startswith("data: ") for event in events)
    return [json.loads(event.removeprefix("data: ")) for event in events]


def stream(server, path, **body):
    """The chunks of a streamed reply."""
    response = server.http.post(path, json=body | {"stream": True})
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("text/event-stream")
    return parse_events(response.text)


def text_of(choice):
    return (
        choice["text"]
        if "text" in choice
        else (choice.get("delta") or choice["message"])["content"]
    )


def joined_text(chunks, index=0):
    choices = (choice for chunk in chunks for choice in chunk["choices"])
    return "".join(text_of(choice) for choice in choices if choice["index"] == index)


def error_of(response, status=400):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/json"
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["code"] == status
    return error


def metric_samples(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def metric(server, name, **labels):
    (value,) = (
        sample.value
        for sample in metric_samples(server)
        if sample.name == f"vllm:{name}" and labels.items() <= sample.labels.items()
    )
    return value


def wait_for_metric(server, name, value, **labels):
    wait_until(lambda: metric(server, name, **labels) == value, f"{name} to be {value}")


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def request_bytes(path, body, version="1.1"):
    content = json.dumps(body).encode()
    head = f"POST {path} HTTP/{version}\r\nHost: test\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content


def send_without_reading(server, path, **body):
    """Returns the socket. Closing it abandons the request."""
    connection = connect(server)
    connection.sendall(request_bytes(path, body))
    return connection


def read_to_end(connection):
    with connection.makefile("rb") as reader:
        return reader.read()
