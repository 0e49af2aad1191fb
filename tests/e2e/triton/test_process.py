"""The command: its flags, ports, keys and end."""

import contextlib
import socket
import subprocess

import grpc
import pytest
from tritonclient.utils import InferenceServerException

from api_client import ENDLESS
from harness import TOKENMILL, run_tokenmill, wait_until
from triton_harness import LONG_CONTEXT, PORTS, failure_to_start, tensors, text_of, write_model

KEY = {"authorization": "Bearer sesame"}


def health_over_grpc(server):
    with grpc.insecure_channel(server.grpc_address) as channel:
        reply = channel.unary_unary("/grpc.health.v1.Health/Check")(b"")
    return {b"\x08\x01": "SERVING", b"\x08\x02": "NOT_SERVING"}[reply]


@pytest.mark.parametrize("name", PORTS)
def test_a_taken_port_is_an_error_before_any_model_loads(tmp_path, name):
    write_model(tmp_path, "owl", dtype="broken")
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        message = failure_to_start(tmp_path, f"--{name}-port={port}")
    assert f"127.0.0.1:{port}: Address already in use; choose another --{name}-port" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--load-model=owl", "needs --model-control-mode=explicit"),
        ("--exit-on-error=perhaps", "choose from true, false"),
        ("--http-prot=1", "did you mean --http-port"),
        ("--http-restricted-api=health:key=secret", "--api-key guards all"),
        ("--allow-sagemaker=true", "not supported"),
        ("--model=owl", "--model-repository"),
        ("--allow-http=0 --allow-grpc=0", "no port is left"),
        ("--grpc-use-ssl=1", "needs --grpc-server-cert"),
        ("--ssl-keyfile=key", "needs --ssl-certfile"),
    ],
)
def test_a_wrong_command_line_is_explained(tmp_path, flags, message):
    assert message in failure_to_start(tmp_path, *flags.split(), status=2)


def test_help_and_completion_know_the_flags():
    assert "--model-repository" in run_tokenmill("triton").stderr
    assert "--grpc-port N" in run_tokenmill("triton", "--help").stdout
    assert "--kv-cache-dtype" in run_tokenmill("triton", "--help=all").stdout
    offered = run_tokenmill("__complete", "triton", "--model-control-mode", "").stdout
    assert offered.split() == ["none", "poll", "explicit"]


def test_other_commands_do_not_pay_for_grpc():
    libraries = subprocess.check_output(["ldd", TOKENMILL], text=True)
    assert "libcurl" in libraries
    assert "grpc" not in libraries
    assert "protobuf" not in libraries


def test_an_address_wins_over_the_host_and_ports_can_stay_shut(start_triton):
    flags = ["--http-address=127.0.0.2", "--allow-metrics", "false", "--allow-gpu-metrics=false"]
    server = start_triton(*flags, "--log-verbose=true", "--sagemaker-port=8080")
    assert server.address.startswith("127.0.0.2:")
    assert server.openai.url.startswith("http://127.0.0.2:")
    assert server.grpc_address.startswith("127.0.0.1:")
    assert "Metrics Service" not in server.log
    assert "Ignoring --allow-gpu-metrics" in server.log


def test_a_key_guards_all_but_the_probes(start_triton, tmp_path):
    write_model(tmp_path, "owl")
    server = start_triton("--api-key=sesame", "--allowed-origins", '["http://friend.test"]')
    http, openai = server.http, server.openai.http
    guarded = [(http, "GET", "/v2"), (http, "POST", "/v2/repository/index")]
    for tail in ("", "/ready", "/config", "/stats", "/versions/1"):
        guarded.append((http, "GET", f"/v2/models/owl{tail}"))
    for tail in ("generate", "generate_stream", "infer"):
        guarded.append((http, "POST", f"/v2/models/owl/{tail}"))
    for tail in ("load", "unload"):
        guarded.append((http, "POST", f"/v2/repository/models/owl/{tail}"))
    for path in ("/v1/models", "/v1/models/owl", "/load", "/web/model", "/openapi.json"):
        guarded.append((openai, "GET", path))
    for path in ("/v1/completions", "/tokenize", "/v1/models/owl/load", "/v1/models/owl/unload"):
        guarded.append((openai, "POST", path))
    preflight = {"Origin": "http://friend.test", "Access-Control-Request-Method": "POST"}
    for client, method, path in guarded:
        assert client.request(method, path).status_code == 401
        assert client.request(method, path, headers=KEY).status_code != 401
        assert client.options(path, headers=preflight).status_code == 200
    for path in ("/v2/health/live", "/v2/health/ready"):
        assert http.get(path).status_code == 200
    assert openai.get("/health/ready").status_code == 200
    assert server.metrics.get("/metrics").status_code == 200
    assert openai.post("/version", content="{").status_code == 405
    assert "owl" not in openai.request("GET", "/version", json={"model": "bee"}).text
    stranger = KEY | {"Origin": "http://stranger.test"}
    assert http.post("/v2/models/owl/generate", headers=stranger).status_code == 403

    inputs = tensors(text_input="Hi")
    with server.grpc() as client:
        assert client.is_server_ready()
        assert text_of(client.infer("owl", inputs, headers=KEY)).startswith("Hi")
        for call in [
            lambda: client.infer("owl", inputs),
            lambda: client.infer("owl", inputs, headers={"authorization": "Bearer barley"}),
            lambda: client.unload_model("owl"),
            client.get_model_repository_index,
        ]:
            with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
                call()
    with server.stream() as stream:
        assert stream.receive().status() == "StatusCode.UNAUTHENTICATED"
    assert health_over_grpc(server) == "SERVING"


def test_grpc_over_mutual_tls(start_triton, tmp_path):
    certificate, key = tmp_path / "a.crt", tmp_path / "a.key"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    files = [f"--grpc-server-cert={certificate}", f"--grpc-root-cert={certificate}"]
    server = start_triton("--grpc-use-ssl-mutual=1", *files, f"--grpc-server-key={key}")
    trust = {"ssl": True, "root_certificates": certificate}
    with server.grpc(**trust, private_key=key, certificate_chain=certificate) as client:
        assert client.is_server_live()
    with server.grpc(**trust) as client, pytest.raises(InferenceServerException, match="UNAVAIL"):
        client.is_server_live()


def test_a_signal_lets_requests_finish_until_the_timeout(start_triton, tmp_path):
    write_model(tmp_path, "owl", **LONG_CONTEXT)
    server = start_triton("--exit-timeout-secs=3")
    with server.stream() as endless, server.stream() as short:
        endless.send("owl", text_input="Hi", sampling_parameters=ENDLESS)
        server.wait_for_running("owl", 1)
        sampling = ENDLESS | {"max_tokens": 100}
        short.send("owl", text_input="Hi", stream=True, sampling_parameters=sampling)
        short.receive()
        server.process.terminate()
        assert short.receive_to_end()
        wait_until(lambda: server.http.get("/v2/models/owl").status_code == 503, "the drain")
        assert health_over_grpc(server) == "NOT_SERVING"
        assert server.http.get("/v2/health/ready").status_code == 400
        assert "cancelled" in endless.receive().message()
        assert server.process.wait(30) == 0


def test_a_signal_ends_the_server_cleanly_while_streams_are_idle(start_triton, tmp_path):
    write_model(tmp_path, "owl")
    server = start_triton()
    with contextlib.ExitStack() as streams:
        for _ in range(50):
            stream = streams.enter_context(server.stream())
            stream.send("owl", text_input="Hi", sampling_parameters={"max_tokens": 1})
            stream.receive()
        assert server.stop() == 0
