"""A Hugging Face Hub on the loopback interface, with faults to order."""

import contextlib
import hashlib
import json
import random
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "mill/flour"
WEIGHTS = "model.safetensors"
FILES = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"",
    "tokenizer.json": b'{"model": {}}',
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    WEIGHTS: random.Random(1).randbytes(1 << 21),
}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def etag_of(name, content):
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Request:
    method: str
    name: str
    on_storage: bool
    authorization: str | None
    offset: int


class MockHub:
    """Like the real one, it sends weights on to a storage server and other files to itself.

    `faults[name]` lists what goes wrong with the next transfers of a file: "cut", "stall",
    "damage", "excess", "no resume" or an HTTP status.
    """

    def __init__(self, tls=None):
        self.commits = {}
        self.refs = {}
        self.requests = []
        self.faults = defaultdict(list)
        self.token = None  # If set, the repository is gated.
        self.is_mirror = False  # No redirects, no file list and no error codes.
        self.is_hanging = False
        self.refusal = None  # A status and headers, for every request.
        self.overrides = {}  # Headers to lie in.
        self.closed = threading.Event()
        self._servers = []
        self.url = self._serve(tls)
        self.storage_url = self._serve(tls)

    def _serve(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.closed.set()
        while self._servers:
            server = self._servers.pop()
            server.shutdown()
            server.server_close()

    def publish(self, files, ref="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = files
        self.refs[ref] = commit
        return commit

    def transfers(self, name):
        """The offset of each request for the file's contents."""
        return [
            request.offset
            for request in self.requests
            if (request.method, request.name) == ("GET", name)
            and (request.on_storage or self.is_mirror)
        ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        self.hub = hub = self.server.hub
        parts = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        if parts[0] == "api":
            if hub.is_mirror or "/".join(parts[2:4]) != REPOSITORY:
                return self.refuse(401, {})
            return self.describe(parts[4], hub.refs.get(parts[5], parts[5]))
        repository, route, revision = "/".join(parts[:2]), parts[2], parts[3]
        name = "/".join(parts[4:])
        offset = int(self.headers.get("Range", "bytes=0-")[6:].split("-")[0])
        authorization = self.headers["Authorization"]
        hub.requests.append(Request(self.command, name, route == "stored", authorization, offset))
        commit = hub.refs.get(revision, revision)
        if hub.is_hanging:
            return self.hang()
        if hub.refusal:
            return self.reply(*hub.refusal)
        if repository == "mill/renamed":
            return self.reply(307, {"Location": self.path.replace(repository, REPOSITORY)})
        if repository != REPOSITORY:
            return self.refuse(401, {})
        if route == "resolve" and hub.token and authorization != f"Bearer {hub.token}":
            return self.refuse(403 if authorization else 401, {"X-Error-Code": "GatedRepo"})
        if commit not in hub.commits:
            return self.refuse(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.commits[commit]:
            return self.refuse(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})

        content = hub.commits[commit][name]
        etag = f'"{etag_of(name, content)}"'
        if route == "stored":
            if name.endswith(".safetensors"):
                etag = '"the-storage-tag"'
            return self.send_file(name, content, offset, {"ETag": etag, "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit}
        if hub.is_mirror:
            return self.send_file(name, content, offset, headers | {"ETag": f"W/{etag}"})
        headers |= {
            "X-Linked-Etag": etag,
            "Location": f"/{repository}/stored/{commit}/{quote(name)}",
        }
        if name.endswith(".safetensors"):
            headers["Location"] = hub.storage_url + headers["Location"]
            headers["X-Linked-Size"] = len(content)
        return self.reply(302, headers)

    def describe(self, route, commit):
        """Enough of the API for Hugging Face's client to download a whole repository."""
        files = self.hub.commits[commit]
        if route == "tree":
            answer = [
                {"type": "file", "path": name, "size": len(content), "oid": etag_of(name, content)}
                for name, content in files.items()
            ]
        else:
            siblings = [{"rfilename": name} for name in files]
            answer = {"id": REPOSITORY, "sha": commit, "siblings": siblings}
        self.reply(200, {}, json.dumps(answer).encode())

    def send_file(self, name, content, offset, headers):
        faults = self.hub.faults[name]
        fault = faults.pop(0) if faults and self.command == "GET" else None
        if isinstance(fault, int):
            return self.reply(fault, {}, b"<html>Sorry</html>")
        if fault == "damage":
            content = content[:-1] + bytes([content[-1] ^ 1])
        if fault == "excess":
            content += b"more"
        if fault == "no resume":
            offset = 0
        if offset:
            headers["Content-Range"] = f"bytes {offset}-{len(content) - 1}/{len(content)}"
        body = content[offset:]
        headers["Content-Length"] = len(body)
        self.close_connection = fault in ("cut", "stall")
        sent = body[: len(body) // 2] if self.close_connection else body
        self.reply(206 if offset else 200, headers, sent)
        return self.hang() if fault == "stall" else None

    def hang(self):
        self.close_connection = True
        self.hub.closed.wait()

    def refuse(self, status, headers):
        self.reply(*((404, {}) if self.hub.is_mirror else (status, headers)))

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, self.hub.overrides.get(name, value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
