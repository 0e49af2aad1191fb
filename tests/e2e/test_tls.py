"""HTTPS with real clients, and certificates from the openssl program."""

import contextlib
import json
import shlex
import shutil
import socket
import ssl
import subprocess
import time

import httpx
import openai
import pytest

from api_client import (
    COMPLETIONS,
    ENDLESS,
    HELLO,
    NO_SPECULATION,
    connect,
    error_of,
    joined_text,
    metric,
    parse_events,
    post,
    read_to_end,
    request_bytes,
    wait_for_metric,
)
from harness import TINY_LLAMA, Server, run_tokenmill, wait_until

BODY = {"prompt": "Hello", "max_tokens": 20, "ignore_eos": True, "temperature": 0}
PROBE = b"GET /health HTTP/1.0\r\n\r\n"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """NAME.crt and NAME.key. The server's is signed by an intermediate, which its file includes."""
    folder = tmp_path_factory.mktemp("pki")

    def openssl(line):
        subprocess.run(["openssl", *shlex.split(line)], cwd=folder, check=True, capture_output=True)

    def issue(name, signer=None, extension="subjectAltName=IP:127.0.0.1"):
        signing = f"-CA {signer}.crt -CAkey {signer}.key" if signer else ""
        openssl(
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
            f" -keyout {name}.key -out {name}.crt -addext {extension} {signing}"
        )

    issue("root", extension="keyUsage=keyCertSign")
    issue("middle", "root", extension="keyUsage=keyCertSign")
    issue("server", "middle")
    issue("renewed", "root")
    issue("client", "root")
    issue("stranger")
    chain = (folder / "server.crt").read_text() + (folder / "middle.crt").read_text()
    (folder / "server.crt").write_text(chain)
    (folder / "cut.crt").write_text(chain[:-100])
    (folder / "cut.key").write_text((folder / "server.key").read_text()[:-60])
    (folder / "empty").touch()
    openssl("x509 -in server.crt -outform DER -out server.der")
    openssl("pkey -in server.key -aes256 -passout pass:sesame -out locked.key")
    return folder


def trust(pki, identity=None, version=None):
    context = ssl.create_default_context(cafile=pki / "root.crt")
    if identity:
        context.load_cert_chain(pki / f"{identity}.crt", pki / f"{identity}.key")
    if version:
        context.minimum_version = context.maximum_version = version
    return context


def identity_flags(folder):
    return ["--ssl-certfile", folder / "server.crt", "--ssl-keyfile", folder / "server.key"]


@contextlib.contextmanager
def tls_server(context, *flags):
    flags = [*flags, "--max-model-len", 400_000, *NO_SPECULATION]
    with Server(TINY_LLAMA, *flags, env={"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}, wait=False) as server:
        server.url = server.url.replace("http:", "https:")
        server.http.close()
        server.http = httpx.Client(base_url=server.url, verify=context, trust_env=False, timeout=60)
        server.wait_until_healthy(60)
        yield server


@pytest.fixture(scope="module")
def secure(pki):
    with tls_server(trust(pki), *identity_flags(pki)) as server:
        yield server


def shake_hands(server, context, **settings):
    """Reading raises if the server closes without TLS's closing message."""
    return context.wrap_socket(
        connect(server), server_hostname="127.0.0.1", suppress_ragged_eofs=False, **settings
    )


def ask(server, context, request=PROBE):
    with shake_hands(server, context) as connection:
        connection.sendall(request)
        return read_to_end(connection)


def test_openai_streams_what_plain_http_answers(secure, tiny_server, pki):
    request = {"model": "", "messages": HELLO, "max_tokens": 30, "temperature": 0}
    expected = post(tiny_server, "/v1/chat/completions", **request | {"model": "tiny"})
    http_client = openai.DefaultHttpxClient(verify=trust(pki))
    with openai.OpenAI(base_url=secure.url + "/v1", api_key="-", http_client=http_client) as client:
        request["model"] = client.models.list().data[0].id
        chunks = client.chat.completions.create(**request, stream=True)
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert text == expected["choices"][0]["message"]["content"]
    secure.wait_for_log(f"at {secure.url} ")


@pytest.mark.parametrize(
    "options", ["--tlsv1.3", "--tls-max 1.2", "--http1.0 --no-alpn", "-H Expect:100-continue"]
)
def test_curl_streams(secure, pki, options):
    command = ["curl", "-sS", "--cacert", pki / "root.crt", *options.split()]
    command += [secure.url + COMPLETIONS, "--json", json.dumps(BODY | {"stream": True})]
    output = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout
    expected = post(secure, COMPLETIONS, **BODY)["choices"][0]["text"]
    assert joined_text(parse_events(output.decode())) == expected


def test_our_own_client_connects(secure, pki):
    arguments = ["complete", "--url", secure.url, "--quick", "Hello", "--max-tokens", 2]
    assert run_tokenmill(*arguments, env={"SSL_CERT_FILE": pki / "root.crt"}).returncode == 0


def test_bodies_of_many_records_pass_both_ways(secure, tiny_server):
    body = {"prompt": " ".join(map(str, range(40_000))), "return_token_strs": True}
    assert (
        post(secure, "/tokenize", **body)["token_strs"]
        == post(tiny_server, "/tokenize", **body)["token_strs"]
    )


def test_pipelined_requests_end_with_the_closing_message(secure, pki):
    requests = request_bytes(COMPLETIONS, BODY | {"stream": True}) + PROBE
    assert ask(secure, trust(pki), requests).count(b"HTTP/1.1 200 OK") == 2


@pytest.mark.parametrize("leaving", ["drop", "closing message", "garbage"])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_leaves_aborts_its_request(secure, pki, leaving, streamed):
    aborted = metric(secure, "request_success_total", finished_reason="abort")
    with shake_hands(secure, trust(pki)) as connection:
        connection.sendall(request_bytes(COMPLETIONS, BODY | ENDLESS | {"stream": streamed}))
        wait_for_metric(secure, "num_requests_running", 1)
        if leaving == "drop":
            connection.close()
        elif leaving == "garbage":
            socket.socket.sendall(connection, b"\x17\x03\x03\x00\x20" + bytes(32))
        else:
            connection.setblocking(False)
            with contextlib.suppress(OSError):  # It also waits for the server's.
                connection.unwrap()
        wait_for_metric(secure, "request_success_total", aborted + 1, finished_reason="abort")
    wait_for_metric(secure, "num_requests_running", 0)


def test_plain_http_is_told_to_use_https(secure):
    response = httpx.post(f"http://127.0.0.1:{secure.port}{COMPLETIONS}", json=BODY)
    assert "https://" in error_of(response)["message"]


def test_tls_1_1_is_refused(secure):
    command = f"openssl s_client -connect 127.0.0.1:{secure.port} -tls1_1 -cipher ALL@SECLEVEL=0"
    result = subprocess.run(command.split(), input="", capture_output=True, text=True, timeout=60)
    assert "alert protocol version" in result.stderr


def client_hello(context):
    output = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname="127.0.0.1").do_handshake()
    return output.read()


def test_unfinished_handshakes_and_idle_connections_are_closed(pki):
    context, hello = trust(pki), client_hello(trust(pki))
    flags = [*identity_flags(pki), "--header-timeout", 1, "--transfer-timeout", 600]
    with tls_server(context, *flags) as server, contextlib.ExitStack() as stack:
        silent, halfway, dripping = (stack.enter_context(connect(server)) for _ in range(3))
        idle = stack.enter_context(shake_hands(server, context))
        halfway.sendall(hello)

        def drip():
            for byte in hello[:-1]:
                dripping.sendall(bytes([byte]))
                time.sleep(0.1)

        with pytest.raises(ConnectionError):
            drip()
        assert read_to_end(silent) == read_to_end(idle) == b""
        assert read_to_end(halfway).startswith(b"\x16\x03")  # The server's half of the handshake.


@pytest.mark.parametrize("demand", [1, 2])
def test_client_certificates(pki, demand):
    flags = [*identity_flags(pki), "--ssl-ca-certs", pki / "root.crt", "--ssl-cert-reqs", demand]
    with tls_server(trust(pki, "client"), *flags) as server:
        for version in [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]:
            context, session = trust(pki, "client", version), None
            for resumed in [False, True]:
                with shake_hands(server, context, session=session) as connection:
                    connection.sendall(PROBE)
                    assert connection.recv(12) == b"HTTP/1.1 200"
                    assert connection.session_reused == resumed
                    session = connection.session
            with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
                ask(server, trust(pki, "stranger", version))
            if demand == 1:
                assert ask(server, trust(pki, None, version)).startswith(b"HTTP/1.1 200")
                continue
            with pytest.raises(ssl.SSLError, match=r"CERTIFICATE_REQUIRED|HANDSHAKE_FAILURE"):
                ask(server, trust(pki, None, version))
        server.wait_for_log("TLS failed: certificate verify failed: self-signed certificate")


def test_one_file_saved_on_windows_and_a_cipher_list(pki, tmp_path):
    text = "\n# The key comes first.\n".join(
        (pki / name).read_text() for name in ["server.key", "server.crt"]
    )
    (tmp_path / "both.pem").write_text(text, "utf-8-sig", newline="\r\n")
    cipher = "ECDHE-ECDSA-CHACHA20-POLY1305"
    context = trust(pki, version=ssl.TLSVersion.TLSv1_2)
    with (
        tls_server(
            context, "--ssl-certfile", tmp_path / "both.pem", "--ssl-ciphers", cipher
        ) as server,
        shake_hands(server, context) as connection,
    ):
        assert connection.cipher()[0] == cipher


def test_renewed_files_are_used_once_they_match(pki, tmp_path):
    for name in ["server.crt", "server.key"]:
        shutil.copy(pki / name, tmp_path)
    context = trust(pki)

    def served_name():
        with shake_hands(server, context) as connection:
            return connection.getpeercert()["subject"][0][0][1]

    flags = [*identity_flags(tmp_path), "--enable-ssl-refresh", "--disable-uvicorn-access-log"]
    with tls_server(context, *flags) as server, shake_hands(server, context) as earlier:
        shutil.copy(pki / "renewed.crt", tmp_path / "server.crt")
        wait_until(lambda: served_name() and "does not match" in server.log, "a warning")
        assert served_name() == "server"
        shutil.copy(pki / "renewed.key", tmp_path / "server.key")
        wait_until(lambda: served_name() == "renewed", "the new certificate")
        earlier.sendall(PROBE)
        assert read_to_end(earlier).startswith(b"HTTP/1.1 200")


def test_a_drain_ends_a_stream_cleanly(pki):
    with tls_server(trust(pki), *identity_flags(pki), "--shutdown-timeout", 0.1) as server:
        body = BODY | ENDLESS | {"stream": True}
        with server.http.stream("POST", COMPLETIONS, json=body) as response:
            server.process.terminate()
            chunks = parse_events(response.read().decode())
        assert chunks[-1]["choices"][0]["finish_reason"] == "abort"
        assert server.process.wait(60) == 0


@pytest.mark.parametrize(
    ("files", "status", "cause"),
    [
        ("certfile=absent", 1, "--ssl-certfile: cannot open absent: No such file"),
        ("certfile=server.crt keyfile=.", 1, "--ssl-keyfile: cannot read .: Is a directory"),
        ("certfile=server.crt keyfile=client.key", 1, "client.key does not match"),
        ("certfile=server.key keyfile=server.crt", 1, "server.key holds no certificate"),
        ("certfile=server.der keyfile=server.key", 1, "server.der holds no certificate in PEM"),
        ("certfile=cut.crt keyfile=server.key", 1, "cut.crt: certificate 2 is damaged"),
        ("certfile=server.crt keyfile=cut.key", 1, "cut.key: the key is damaged"),
        ("certfile=server.crt keyfile=locked.key", 1, "locked.key: the key has a passphrase"),
        ("certfile=server.crt", 1, "no private key in PEM form: give --ssl-keyfile"),
        ("certfile=root.crt keyfile=root.key ca-certs=empty", 1, "--ssl-ca-certs empty holds no"),
        ("certfile=root.crt keyfile=root.key ciphers=ROT13", 1, "--ssl-ciphers ROT13 cannot be"),
        ("keyfile=server.key", 2, "--ssl-keyfile needs --ssl-certfile"),
        ("ca-certs=root.crt cert-reqs=2", 2, "--ssl-ca-certs needs --ssl-certfile"),
        ("certfile=server.crt cert-reqs=2", 2, "--ssl-cert-reqs needs --ssl-ca-certs"),
    ],
)
def test_faulty_files_stop_the_start_before_the_model_is_read(
    pki, monkeypatch, files, status, cause
):
    monkeypatch.chdir(pki)
    flags = [f"--ssl-{file}" for file in files.split()]
    result = run_tokenmill("serve", "/absent", "--host", "127.0.0.1", "--port", 0, *flags)
    assert result.returncode == status
    assert cause in result.stderr
