"""Images in chat, against Transformers: on tiny random models, and on SmolVLM's real weights."""

import base64
import contextlib
import http.server
import json
import re
import socket
import threading
from io import BytesIO

import pytest
from PIL import Image

from api_client import (
    CHAT,
    error_of,
    joined_text,
    metric,
    openai_client,
    post,
    send_without_reading,
    stream,
)
from harness import ROOT, Server

VISION = ROOT / "tests/fixtures/vision"
SIGNS = ROOT / "tests/fixtures/smolvlm"
SMOLVLM = json.loads((SIGNS / "expected.json").read_text())


def data_url(content):
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def url_of(name):
    return data_url((VISION / name).read_bytes())


def asking(*urls, question="What is this?"):
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"role": "user", "content": [*images, {"type": "text", "text": question}]}]


def answer(server, messages, max_tokens=4, **fields):
    settings = {"temperature": 0, "logprobs": True, "return_token_ids": True}
    return post(server, CHAT, messages=messages, max_tokens=max_tokens, **settings, **fields)


def logprobs_of(reply):
    return [entry["logprob"] for entry in reply["choices"][0]["logprobs"]["content"]]


def check_answer(server, messages, case, tolerance):
    reply = answer(server, messages, len(case["answer"]))
    assert reply["prompt_token_ids"] == case["prompt"]
    assert post(server, "/tokenize", messages=messages)["tokens"] == case["prompt"]
    assert reply["choices"][0]["token_ids"] == case["answer"]
    assert logprobs_of(reply) == pytest.approx(case["logprobs"], abs=tolerance)
    return reply


@pytest.fixture(scope="module")
def server():
    flags = ["--limit-mm-per-prompt", "image=3", "--allowed-local-media-path", VISION]
    with Server(VISION / "tiny-idefics3", *flags, "--max-model-len", 200) as server:
        yield server


@pytest.fixture
def picture_host():
    """The address of a web server on loopback, and the paths that it has been asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=VISION)

        def log_request(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{host.server_port}", asked
        host.shutdown()


@pytest.mark.parametrize("model", ["tiny-idefics3", "tiny-qwen2.5-vl"])
def test_answers_are_those_of_transformers(start_server, model):
    server = start_server(VISION / model, "--dtype", "float32")
    expected = json.loads((VISION / model / "expected.json").read_text())
    for case in expected["cases"]:
        messages = asking(*map(url_of, case["pictures"]), question=expected["question"])
        check_answer(server, messages, case, tolerance=0.02)


@pytest.mark.parametrize("splits", [True, False])
def test_smolvlm_reads_signs_as_in_transformers(start_server, splits):
    """Among them are a grey file, a transparent one and one that EXIF turns."""
    cases = {
        name: case for name, case in SMOLVLM["cases"].items() if splits != bool(case["settings"])
    }
    settings = json.dumps(next(iter(cases.values()))["settings"])
    server = start_server(SMOLVLM["model"], "--mm-processor-kwargs", settings)
    for name, case in cases.items():
        messages = asking(data_url((SIGNS / name).read_bytes()), question=SMOLVLM["question"])
        choice = check_answer(server, messages, case, tolerance=0.1)["choices"][0]
        assert choice["message"]["content"] == case["text"]


def test_an_image_is_the_same_however_it_is_sent(server):
    url = url_of("wide.png")
    expected = answer(server, asking(url))
    assert logprobs_of(answer(server, asking((VISION / "wide.png").as_uri()))) == logprobs_of(
        expected
    )
    for part in [{"type": "image_url", "image_url": url}, {"image_url": {"url": url}}]:
        messages = [{"role": "user", "content": [part, "What is this?"]}]
        assert logprobs_of(answer(server, messages)) == logprobs_of(expected)

    text = expected["choices"][0]["message"]["content"]
    body = {"messages": asking(url), "temperature": 0, "max_tokens": 4}
    assert joined_text(stream(server, CHAT, **body)) == text
    reply = openai_client(server).chat.completions.create(model="", **body)
    assert reply.choices[0].message.content == text


def test_only_the_same_image_hits_the_prefix_cache(server):
    def cached_and_logprobs(colour, salt="a"):
        file = BytesIO()
        Image.new("RGB", (40, 40), colour).save(file, "PNG")
        reply = answer(server, asking(data_url(file.getvalue())), cache_salt=salt)
        usage = reply["usage"]
        share = usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"]
        return share, logprobs_of(reply)

    _, red = cached_and_logprobs("red")
    share, again = cached_and_logprobs("red")
    assert (share > 0.8, again) == (True, red)
    share, blue = cached_and_logprobs("blue")
    assert (share, blue) == cached_and_logprobs("blue", salt="b")
    assert blue != red


def test_loopback_is_asked_only_if_it_is_named(server, start_server, picture_host):
    address, asked = picture_host
    messages = asking(f"{address}/wide.png")
    error = error_of(server.http.post(CHAT, json={"messages": messages}))
    assert "--allowed-media-domains" in error["message"]
    assert asked == []

    allowed = start_server(VISION / "tiny-idefics3", "--allowed-media-domains", "127.0.0.1")
    expected = logprobs_of(answer(allowed, asking(url_of("wide.png"))))
    assert logprobs_of(answer(allowed, messages)) == expected
    missing = allowed.http.post(CHAT, json={"messages": asking(f"{address}/none.png")})
    assert "404" in error_of(missing)["message"]


def test_limits_on_an_image_are_exact_and_named(start_server):
    def png(width):
        file = BytesIO()
        Image.new("RGB", (width, 10)).save(file, "PNG")
        return file.getvalue()

    def ask(url):
        return server.http.post(CHAT, json={"messages": asking(url), "max_tokens": 1})

    flags = ["--max-image-pixels", 200, "--max-image-bytes", 999]
    flags += ["--allowed-media-domains", "127.0.0.1"]
    server = start_server(VISION / "tiny-idefics3", *flags, env={"VLLM_IMAGE_FETCH_TIMEOUT": 0.2})
    assert ask(data_url(png(20).ljust(999, b"\0"))).status_code == 200
    for file, flag in [(png(21), "pixels"), (png(20).ljust(1000, b"\0"), "bytes")]:
        assert f"--max-image-{flag}" in error_of(ask(data_url(file)))["message"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        late = ask(f"http://127.0.0.1:{silent.getsockname()[1]}/a.png")
    assert re.search(r"timed out after \d{3} ", error_of(late)["message"])


def test_slow_images_hold_up_other_requests_only_in_numbers_and_probes_never(start_server):
    flags = ["--allowed-media-domains", "127.0.0.1"]
    server = start_server(VISION / "tiny-idefics3", *flags, env={"VLLM_IMAGE_FETCH_TIMEOUT": 600})
    with contextlib.ExitStack() as sockets:
        silent = sockets.enter_context(socket.create_server(("127.0.0.1", 0)))
        silent.settimeout(60)
        messages = asking(f"http://127.0.0.1:{silent.getsockname()[1]}/a.png")

        def hold_a_thread():
            sockets.enter_context(send_without_reading(server, CHAT, messages=messages))
            sockets.enter_context(silent.accept()[0])

        for _ in range(31):
            hold_a_thread()
        assert answer(server, asking())
        hold_a_thread()
        assert server.http.get("/health").status_code == 200
        assert metric(server, "num_requests_waiting") == 0
    assert answer(server, asking())


FIRST_URL = "messages[0].content[0].image_url.url"


@pytest.mark.parametrize("path", [CHAT, "/tokenize"])
@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"messages": asking(data_url(b"no picture"))}, FIRST_URL, "Cannot use the image"),
        ({"messages": asking(url_of("wide.png")[:202])}, FIRST_URL, "Cannot use the image"),
        ({"messages": asking(None)}, FIRST_URL, "required"),
        ({"messages": asking((SIGNS / "grey.jpg").as_uri())}, FIRST_URL, "local-media-path"),
        ({"messages": asking(*[url_of("small.png")] * 4)}, "messages", "At most 3 image(s)"),
        ({"messages": asking(url_of("small.png"), question="<image>")}, "messages", "placeholder"),
        (
            {"messages": asking(*[url_of("wide.png")] * 3, question="?" * 150)},
            "messages",
            "This model's maximum context length is 200 tokens",
        ),
    ],
    ids=range(7),
)
def test_bad_images_are_refused(server, path, fields, param, words):
    body = {"messages": asking(url_of("small.png")), "stream": True} | fields
    error = error_of(server.http.post(path, json=body))
    assert (error["param"], words in error["message"]) == (param, True), error
    assert answer(server, asking(url_of("small.png")))["usage"]["completion_tokens"] == 4


def test_a_text_model_refuses_images(tiny_server):
    response = tiny_server.http.post(CHAT, json={"messages": asking(url_of("small.png"))})
    assert "does not take images" in error_of(response)["message"]
