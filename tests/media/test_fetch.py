"""Where images may come from. Every request here goes to the test's own server on loopback."""

import base64
import contextlib
import io
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest
from PIL import Image

PIXELS = [[[251, 255, 190]]]
LOOPBACK = ["127.0.0.1"]
CLOSED = "loopback, private or link-local"


def png():
    file = io.BytesIO()
    Image.new("RGB", (1, 1), tuple(PIXELS[0][0])).save(file, "PNG")
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        if self.path.startswith("/to/"):
            self.begin(302, Location=unquote(self.path.removeprefix("/to/")))
        elif self.path == "/circle":
            self.begin(307, Location="/circle")
        else:
            self.begin(404 if self.path == "/lost" else 200)
        with contextlib.suppress(ConnectionError):
            self.wfile.write(png())
            while self.path == "/endless" and not self.server.done.wait(0.01):
                self.wfile.write(b"." * 100)

    def begin(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


@pytest.fixture
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.connections, server.requests, server.done = 0, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.done.set()
        server.shutdown()


def test_data_urls_as_people_write_them(load):
    text = base64.b64encode(png()).decode()
    for url in [
        f"data:image/png;base64,{text}",
        f" DATA:image/jpeg;charset=utf-8;base64,{text.rstrip('=')}\n",
        f"data:;base64,{text[:20]}\r\n{quote(text[20:])}",
    ]:
        assert load(url).tolist() == PIXELS


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("data:image/png;base64,!!!!", "cannot fetch"),
        ("data:image/png;base64", "comma"),
        ("data:image/png;base64," + "A" * 200, "larger than 100 bytes"),
        ("", "must start with"),
        ("/pictures/cat.png", "must start with"),
        ("gopher:cat.png", "must start with"),
        ("http://", "malformed"),
    ],
)
def test_bad_urls(load, url, reason):
    with pytest.raises(ValueError, match=reason):
        load(url, max_bytes=100)


def test_files_come_only_from_the_allowed_folder(load, tmp_path):
    folder, sibling = tmp_path / "open", tmp_path / "open-not"
    inside, outside = folder / "größe 1.png", sibling / "a.png"
    for file in inside, outside:
        file.parent.mkdir()
        file.write_bytes(png())
    (folder / "in.png").symlink_to(inside)
    (folder / "out.png").symlink_to(outside)
    (folder / "door").symlink_to(sibling)
    (tmp_path / "alias").symlink_to(folder)
    os.mkfifo(folder / "pipe")

    for url in [inside.as_uri(), f"file://{inside}", f"file://localhost{folder}/in.png"]:
        assert load(url, folder=f"{tmp_path}/alias/").tolist() == PIXELS
    escapes = ["../open-not/a.png", "%2e%2e/open-not/a.png", "lost/%2e%2e%2fout.png", "door/a.png"]
    for name in [*escapes, "out.png", "lost.png", "in.png%00", "pipe", ""]:
        with pytest.raises(ValueError, match="not a file under --allowed-local-media-path"):
            load(f"file://{folder}/{name}", folder=folder)
    with pytest.raises(ValueError, match="only with --allowed-local-media-path"):
        load(inside.as_uri())
    with pytest.raises(ValueError, match="larger than 10 bytes"):
        load(inside.as_uri(), folder=folder, max_bytes=10)


@pytest.mark.parametrize(
    "name", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.0.0.1"]
)
def test_loopback_is_never_connected_to_unasked(load, host, name):
    with pytest.raises(ValueError, match=CLOSED):
        load(f"http://{name}:{host.server_port}/a.png")
    assert host.connections == 0


def test_a_named_host_is_fetched_without_our_credentials(load, host):
    env = {"HF_ENDPOINT": host.url, "HF_TOKEN": "hf_test"}
    url = f"HTTP://127.0.0.1:{host.server_port}/a b.png?x=%20"
    assert load(url, domains=LOOPBACK, env=env).tolist() == PIXELS
    ((path, headers),) = host.requests
    assert path == "/a%20b.png?x=%20"
    assert "Authorization" not in headers


def test_each_redirect_is_judged_anew(load, host, tmp_path):
    url = f"{host.url}/to/{quote(f'http://localhost:{host.server_port}/a.png', safe='')}"
    with pytest.raises(ValueError, match="localhost is not in --allowed-media-domains"):
        load(url, domains=LOOPBACK)
    assert host.connections == 1
    assert load(url, domains=[*LOOPBACK, "LocalHost"]).tolist() == PIXELS
    with pytest.raises(ValueError, match="VLLM_MEDIA_URL_ALLOW_REDIRECTS"):
        load(url, domains=LOOPBACK, redirects=False)

    (tmp_path / "a.png").write_bytes(png())
    to_file = f"{host.url}/to/{quote(tmp_path.as_uri(), safe='')}/a.png"
    with pytest.raises(ValueError, match="away from HTTP"):
        load(to_file, domains=LOOPBACK, folder=tmp_path)


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_a_proxy_serves_only_named_hosts(load, host, variable):
    unset = dict.fromkeys(["no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy"])
    env = unset | {variable: host.url}
    with pytest.raises(ValueError, match=CLOSED):
        load(f"{host.url}/a.png", env=env)
    assert host.connections == 0
    assert load(f"{host.url}/a.png", domains=LOOPBACK, env=env).tolist() == PIXELS
    assert host.requests[0][0] == f"{host.url}/a.png"  # As it is put to a proxy.


@pytest.mark.parametrize(
    ("path", "limits", "reason"),
    [
        ("/lost", {}, "answered 404"),
        ("/circle", {}, "more than 5 times"),
        ("/endless", {"max_bytes": 500}, "larger than 500 bytes"),
        ("/endless", {"timeout": 200}, "(?i)time"),
    ],
)
def test_downloads_that_fail(load, host, path, limits, reason):
    with pytest.raises(ValueError, match=reason):
        load(host.url + path, domains=LOOPBACK, **limits)
