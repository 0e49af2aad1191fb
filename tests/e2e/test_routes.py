"""The route table: its OpenAPI document, its switches, and the small routes."""

import base64
import re

import jsonschema
import openapi_spec_validator
import pytest

from api_client import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    INPUTS,
    NO_SPECULATION,
    error_of,
    post,
    send_without_reading,
    wait_for_metric,
)
from harness import ROOT, TINY_LLAMA, Server, wait_until

BATCH = f"{CHAT}/batch"
PROBES = {"/health", "/ping", "/version", "/metrics"}
SWITCHES = {
    "VLLM_SERVER_DEV_MODE": "/reset_prefix_cache",
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "/v1/load_lora_adapter",
    "VLLM_ENABLE_RESPONSES_API_STORE": "/v1/responses/resp_1/cancel",
}
GREEDY = {"temperature": 0, "max_tokens": 8, "ignore_eos": True}
SMALLEST_BODIES = {
    COMPLETIONS: {"prompt": "Hello", "max_tokens": 1},
    CHAT: {"messages": HELLO, "max_tokens": 1},
    "/v1/responses": {"input": "Hello", "max_output_tokens": 1},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
    "/v1/messages/count_tokens": {"messages": HELLO},
    "/detokenize": {"tokens": [5]},
}


@pytest.fixture(scope="module")
def server():
    """It has every route."""
    flags = ("--enable-lora", "--max-model-len", 400_000, *NO_SPECULATION)
    environment = dict.fromkeys([*SWITCHES, "VLLM_ALLOW_LONG_MAX_MODEL_LEN"], 1)
    with Server(TINY_LLAMA, *flags, env=environment) as running:
        yield running


@pytest.fixture(scope="module")
def document(server):
    return server.http.get("/openapi.json").json()


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def request_schema(operation):
    return operation["requestBody"]["content"]["application/json"]["schema"]


def test_the_document_is_valid_openapi(document):
    openapi_spec_validator.validate(document)


def test_every_route_but_the_probes_needs_the_key_and_says_so(start_server):
    flags = ("--api-key", "sesame", "--enable-lora")
    server = start_server(TINY_LLAMA, *flags, env=dict.fromkeys(SWITCHES, 1))
    document = server.http.get("/openapi.json", headers={"x-api-key": "sesame"}).json()
    for method, path, operation in operations(document):
        response = server.http.request(method, path, headers={"x-api-key": "no"})
        assert (response.status_code == 401) == ("security" in operation) == (path not in PROBES)


def test_every_route_answers_as_the_document_says(server, document):
    for method, path, operation in operations(document):
        response = server.http.request(method, path, json=SMALLEST_BODIES.get(path, {}))
        assert "There is no route" not in response.text
        described = operation["responses"]["200" if response.is_success else "4XX"]
        assert response.status_code < 500
        if reference := described.get("$ref"):
            described = document["components"]["responses"][reference.split("/")[-1]]
        if not response.content:
            assert "content" not in described
            continue
        kind = response.headers["content-type"].split(";")[0]
        body = response.json() if kind == "application/json" else response.text
        jsonschema.validate(body, described["content"][kind]["schema"])


@pytest.mark.parametrize("path", SMALLEST_BODIES)
def test_every_field_of_a_schema_is_really_read(server, document, path):
    schema = request_schema(document["paths"][path]["post"])
    jsonschema.validate(SMALLEST_BODIES[path], schema)
    assert server.http.post(path, json=SMALLEST_BODIES[path]).status_code == 200
    validator = jsonschema.Draft202012Validator(schema)
    ignored = []
    for name in schema["properties"]:
        body = SMALLEST_BODIES[path] | {name: [[0.5]]}
        if name == "guided_whitespace_pattern":  # It is read only beside a constraint.
            body["guided_json"] = {}
        assert not validator.is_valid(body)
        response = server.http.post(path, json=body)
        if response.status_code != 400 or name not in response.json()["error"]["param"]:
            ignored.append(name)
    assert ignored == []


def test_the_manual_names_every_route_and_field(document):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("api*.md"))
    quoted = set(re.findall(r"[\w/{}.]+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    names = set(document["paths"])
    for _, _, operation in operations(document):
        pending = [request_schema(operation)] if "requestBody" in operation else []
        for schema in pending:
            pending.extend(schema.get("anyOf", []))
            names.update(schema.get("properties", {}))
    assert names - quoted == set()


def test_a_route_that_is_off_is_not_listed_and_names_its_switch(tiny_server):
    listed = tiny_server.http.get("/openapi.json").json()["paths"]
    for variable, path in SWITCHES.items():
        assert path.replace("resp_1", "{response_id}") not in listed
        assert f"{variable}=1" in error_of(tiny_server.http.post(path, json={}), 404)["message"]


@pytest.mark.parametrize(
    "path", ["/v1/audio/transcriptions", "/v1/audio/translations", "/sleep?level=1", "/wake_up"]
)
def test_audio_and_sleep_are_not_implemented(tiny_server, path):
    response = tiny_server.http.post(path, files={"file": b"RIFF"})
    assert error_of(response, 501)["type"] == "NotImplementedError"


def test_a_model_named_by_its_folder_can_be_fetched(server):
    assert server.http.get(f"/v1/models/{TINY_LLAMA}").json()["id"] == str(TINY_LLAMA)
    assert error_of(server.http.get("/v1/models/other"), 404)["param"] == "model"


@pytest.mark.parametrize("path", INPUTS)
def test_invocations_runs_the_route_that_the_body_fits(server, path):
    direct, invoked = (post(server, to, **INPUTS[path], **GREEDY) for to in [path, "/invocations"])
    assert (invoked["object"], invoked["choices"]) == (direct["object"], direct["choices"])


def test_invocations_says_what_it_lacks(server):
    assert "'prompt'" in error_of(server.http.post("/invocations", json={"text": "a"}))["message"]


def image_requests(data):
    """One question about a picture, in each API."""
    url = f"data:image/png;base64,{data}"
    source = {"type": "base64", "media_type": "image/png", "data": data}
    parts = {
        CHAT: ("messages", "text", {"type": "image_url", "image_url": {"url": url}}),
        "/v1/messages": ("messages", "text", {"type": "image", "source": source}),
        "/v1/responses": ("input", "input_text", {"type": "input_image", "image_url": url}),
    }
    return {
        path: GREEDY
        | {key: [{"role": "user", "content": [image, {"type": text, "text": "What?"}]}]}
        for path, (key, text, image) in parts.items()
    }


def test_an_image_gets_the_same_answer_in_every_api(start_server):
    vision = ROOT / "tests/fixtures/vision"
    server = start_server(vision / "tiny-idefics3")
    requests = image_requests(base64.b64encode((vision / "small.png").read_bytes()).decode())
    chat, message, response = (post(server, path, **body) for path, body in requests.items())
    words = chat["choices"][0]["message"]["content"]
    assert message["content"][0]["text"] == response["output"][0]["content"][0]["text"] == words
    assert response["usage"]["input_tokens"] == chat["usage"]["prompt_tokens"]
    broken = [server.http.post(path, json=body) for path, body in image_requests("AA==").items()]
    assert [reply.json()["error"]["param"] for reply in broken[1:]] == ["messages[0]", "input[0]"]


def test_load_counts_the_requests_under_way(server):
    def wait_for_load(count):
        wait_until(lambda: server.http.get("/load").json() == {"server_load": count}, "the load")

    with send_without_reading(server, COMPLETIONS, prompt="Hello", **ENDLESS):
        wait_for_load(1)
    wait_for_load(0)


def test_the_prefix_cache_can_be_emptied(server):
    def cached_tokens():
        usage = post(server, COMPLETIONS, prompt=[7] * 40, max_tokens=1)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached_tokens(), cached_tokens()] == [0, 32]
    assert server.http.post("/reset_prefix_cache").status_code == 200
    assert cached_tokens() == 0


def test_server_info_gives_the_settings_as_text_or_json(server):
    assert "max_model_len=400000" in server.http.get("/server_info").json()["vllm_config"]
    settings = server.http.get("/server_info?a=b&config_format=json").json()["vllm_config"]
    assert settings["max_model_len"] == 400_000


def test_a_batch_of_chats_equals_the_chats_one_by_one(server):
    chats = [[{"role": "user", "content": words}] for words in ["Hello", "7" * 50, "Owls"]]
    fields = GREEDY | {"logprobs": True}
    batch = post(server, BATCH, messages=chats, **fields)
    singles = [post(server, CHAT, messages=chat, **fields) for chat in chats]
    assert batch["choices"] == [one["choices"][0] | {"index": i} for i, one in enumerate(singles)]
    for count in ["prompt_tokens", "completion_tokens", "total_tokens"]:
        assert batch["usage"][count] == sum(one["usage"][count] for one in singles)


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"messages": [HELLO, [{}]]}, "messages[1][0].role"),
        ({"messages": HELLO}, "messages[0]"),
        ({"messages": []}, "messages"),
        ({"messages": [HELLO] * 400, "documents": [{"text": "x" * 100_000}]}, "documents"),
        ({"messages": [HELLO], "stream": True}, "stream"),
    ],
)
def test_a_bad_batch_of_chats_leaves_nothing_running(server, fields, blamed):
    assert error_of(server.http.post(BATCH, json=ENDLESS | fields))["param"] == blamed
    wait_until(lambda: server.http.get("/load").json()["server_load"] == 0, "an idle server")


def test_a_batch_of_chats_ends_when_its_client_leaves(server):
    with send_without_reading(server, BATCH, messages=[HELLO] * 3, **ENDLESS):
        wait_for_metric(server, "num_requests_running", 3)
    wait_for_metric(server, "num_requests_running", 0)
