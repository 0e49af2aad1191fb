"""The HTTP around the routes: keys, CORS, proxies, old clients, limits and the log."""

import json
import select
import subprocess

import openai
import pytest

from api_client import (
    CHAT,
    COMPLETIONS,
    HELLO,
    connect,
    error_of,
    openai_client,
    parse_events,
    read_to_end,
    request_bytes,
)
from harness import TINY_LLAMA, Server

KEY = {"Authorization": "Bearer sesame"}
BODY = {"prompt": "Hello", "max_tokens": 3, "ignore_eos": True}
PAGE = "https://app.example"
PREFLIGHT = {
    "Origin": PAGE,
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization, content-type",
}


@pytest.fixture(scope="module")
def guarded():
    with Server(
        TINY_LLAMA,
        *("--api-key", "sesame", "second"),
        *("--served-model-name", "org/first", "alias"),
        *("--root-path", "/llm"),
        *("--allowed-origins", json.dumps([PAGE])),
        *("--max-body-bytes", 1000),
        *("--allow-credentials", "--enable-request-id-headers", "--enable-log-requests"),
        env={"VLLM_HTTP_TIMEOUT_KEEP_ALIVE": 2},
    ) as server:
        yield server


@pytest.mark.parametrize(
    "path",
    [
        COMPLETIONS,
        CHAT,
        "/tokenize",
        "/detokenize",
        "/v1/models",
        "/llm/v1/models",
        "//v1/%6dodels",
        "/nothing",
    ],
)
def test_a_key_guards_every_route(guarded, path):
    for value in [None, "Bearer", "Bearer sesam", "Bearer sesame2", "sesame", "Basic sesame"]:
        for method in ["GET", "POST"]:
            response = guarded.http.request(
                method, guarded.url + path, headers={"Authorization": value} if value else {}
            )
            assert (response.status_code, response.json()) == (401, {"error": "Unauthorized"})


def test_probes_need_no_key(guarded):
    for path in ["/health", "/ping", "/version", "/metrics"]:
        assert guarded.http.get(path).status_code == guarded.http.head(path).status_code == 200
    assert guarded.http.post("/ping").content == b""
    assert guarded.http.get("/version").json().keys() == {"version"}


def test_any_key_and_any_name_pass_and_replies_use_the_first(guarded):
    with openai_client(guarded, "second") as client:
        assert [model.id for model in client.models.list()] == ["org/first", "alias"]
        assert client.models.retrieve("org/first").root == str(TINY_LLAMA)
        assert (
            client.chat.completions.create(model="alias", messages=HELLO, max_tokens=1).model
            == "org/first"
        )
    with openai_client(guarded, "wrong") as client, pytest.raises(openai.AuthenticationError):
        client.models.list()


@pytest.mark.parametrize(
    "path", ["/llm/v1/completions", "/v1/completions/", "//v1/completions?api-version=1"]
)
def test_paths_may_have_a_root_a_query_or_stray_slashes(guarded, path):
    assert guarded.http.post(guarded.url + path, json=BODY, headers=KEY).status_code == 200


def test_the_root_path_alone_leads_to_its_folder(guarded):
    response = guarded.http.get("/llm?a=1")
    assert (response.status_code, response.headers["location"]) == (307, "/llm/?a=1")
    assert guarded.http.get("/llm/openapi.json", headers=KEY).json()["servers"] == [{"url": "/llm"}]
    assert guarded.http.get("/llmv1/models", headers=KEY).status_code == 404


def test_any_origin_is_allowed_by_default(tiny_server):
    preflight = tiny_server.http.options(CHAT, headers=PREFLIGHT)
    assert preflight.status_code == 200
    assert preflight.headers["access-control-allow-headers"] == "authorization, content-type"
    streamed = tiny_server.http.post(
        COMPLETIONS, json=BODY | {"stream": True}, headers={"Origin": PAGE}
    )
    for response in [preflight, streamed]:
        assert response.headers["access-control-allow-origin"] == "*"


def test_only_listed_origins_are_allowed_and_a_preflight_needs_no_key(guarded):
    for response in [
        guarded.http.options(CHAT, headers=PREFLIGHT),
        guarded.http.post(CHAT, headers={"Origin": PAGE}),
    ]:
        assert response.headers["access-control-allow-origin"] == PAGE
        assert response.headers["access-control-allow-credentials"] == "true"
        assert response.headers["vary"] == "Origin"
        assert "Retry-After" in response.headers["access-control-expose-headers"]
    stranger = {"Origin": "https://other.example"}
    assert guarded.http.options(CHAT, headers=PREFLIGHT).status_code == 200
    assert guarded.http.options(CHAT, headers=PREFLIGHT | stranger).status_code == 400
    assert (
        "access-control-allow-origin" not in guarded.http.get("/health", headers=stranger).headers
    )


def test_only_listed_methods_and_headers_are_allowed(start_server):
    flags = ["--allowed-methods", '["POST"]', "--allowed-headers", '["Authorization"]']
    server = start_server(TINY_LLAMA, *flags, "--allowed-origins", json.dumps([PAGE + "/"]))
    for change, status in [
        ({}, 200),
        ({"Access-Control-Request-Method": "DELETE"}, 400),
        ({"Access-Control-Request-Headers": "x-other"}, 400),
    ]:
        assert server.http.options(CHAT, headers=PREFLIGHT | change).status_code == status


def test_a_request_id_header_names_the_reply_and_comes_back(guarded):
    given = guarded.http.post(
        COMPLETIONS, json=BODY | {"request_id": "loses"}, headers=KEY | {"X-Request-Id": "wins"}
    )
    assert (given.json()["id"], given.headers["x-request-id"]) == ("cmpl-wins", "wins")
    for _ in range(200):  # The header races with the reply, which comes from another thread.
        made = guarded.http.post(COMPLETIONS, json=BODY, headers=KEY)
        assert made.json()["id"] == "cmpl-" + made.headers["x-request-id"]


def test_the_log_holds_no_prompts_or_keys(guarded):
    guarded.http.post(
        "/llm/v1/completions?key=hush",
        json={"prompt": "a private matter", "request_id": "logged"},
        headers=KEY,
    )
    guarded.http.get("/last")
    guarded.wait_for_log('"GET /last HTTP/1.1" 401')
    assert '"POST /llm/v1/completions HTTP/1.1" 200 OK' in guarded.log
    assert "Received request cmpl-logged" in guarded.log
    assert not any(secret in guarded.log for secret in ["hush", "private matter", "sesame"])


@pytest.mark.parametrize("chunked", [False, True])
def test_a_client_that_sends_too_much_can_read_its_413(guarded, chunked):
    content = b" " * 20_000_000
    response = guarded.http.post(
        COMPLETIONS, content=iter([content]) if chunked else content, headers=KEY
    )
    assert "1000 bytes" in error_of(response, 413)["message"]


@pytest.mark.parametrize(("origin", "allowed"), [(PAGE, PAGE), ("https://other.example", None)])
def test_a_web_page_can_read_why_its_body_was_refused(guarded, origin, allowed):
    response = guarded.http.post(COMPLETIONS, content=b" " * 2000, headers={"Origin": origin})
    assert error_of(response, 413)
    assert response.headers.get("access-control-allow-origin") == allowed


def test_an_idle_connection_is_closed(guarded):
    with connect(guarded) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert b"Connection: keep-alive" in read_to_end(connection)


def test_a_connection_that_never_speaks_is_closed(start_server):
    with connect(start_server(TINY_LLAMA, "--header-timeout", 0.5)) as connection:
        assert read_to_end(connection) == b""


def test_a_body_may_come_drop_by_drop_if_the_least_rate_is_lowered(start_server):
    server = start_server(TINY_LLAMA, "--transfer-timeout", 1, "--min-body-rate", 1)
    request = request_bytes("/tokenize", BODY, version="1.0")
    with connect(server) as connection:
        connection.sendall(request[:-30])
        for byte in request[-30:]:
            assert select.select([connection], [], [], 0.05)[0] == []
            connection.sendall(bytes([byte]))
        assert read_to_end(connection).startswith(b"HTTP/1.1 200 OK")


@pytest.mark.parametrize(
    ("flag", "start"),
    [
        ("--header-timeout", b"POST /tokenize HTTP/1.1\r\nX-Slow: "),
        ("--transfer-timeout", b"POST /tokenize HTTP/1.1\r\nContent-Length: 9999\r\n\r\n"),
    ],
)
def test_a_request_that_comes_drop_by_drop_times_out(start_server, flag, start):
    with connect(start_server(TINY_LLAMA, flag, 0.5)) as connection:
        connection.sendall(start)
        for _ in range(400):
            if select.select([connection], [], [], 0.05)[0]:
                break
            connection.sendall(b" ")
        else:
            pytest.fail("the server was still waiting")
        assert read_to_end(connection).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(
    "options",
    [
        ["--http1.0"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue", "--expect100-timeout", "600"],
    ],
)
def test_curl_streams_in_other_styles_of_http(tiny_server, options):
    body = json.dumps(BODY | {"stream": True})
    command = ["curl", "-sS", *options, tiny_server.url + COMPLETIONS, "--json", body]
    output = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    assert len(parse_events(output.decode())) == 3


def test_pipelined_requests_are_answered_in_order(tiny_server):
    with connect(tiny_server) as connection:
        first = request_bytes(COMPLETIONS, BODY | {"stream": True})
        connection.sendall(first + b"\r\n" + request_bytes("/tokenize", BODY, version="1.0"))
        answers = read_to_end(connection)
    assert answers.count(b"HTTP/1.1 200 OK") == 2
    assert answers.index(b"[DONE]") < answers.index(b'"max_model_len"')


def test_hundreds_of_streams_are_open_at_once(tiny_server):
    connections = [connect(tiny_server) for _ in range(500)]
    for connection in connections:
        connection.sendall(request_bytes(COMPLETIONS, BODY | {"stream": True}, version="1.0"))
    for connection in connections:
        with connection:
            _, _, events = read_to_end(connection).partition(b"\r\n\r\n")
        assert len(parse_events(events.decode())) == 3


def test_running_out_of_files_is_survived(start_server):
    server = start_server(TINY_LLAMA, wrapper=["prlimit", "--nofile=40:40"])
    connections = [connect(server) for _ in range(60)]
    server.wait_for_log("Cannot accept connections")
    for connection in connections:
        connection.close()
    with connect(server) as connection:
        connection.sendall(request_bytes(COMPLETIONS, BODY, version="1.0"))
        assert read_to_end(connection).startswith(b"HTTP/1.1 200 OK")
