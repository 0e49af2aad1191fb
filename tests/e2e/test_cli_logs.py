"""What the program writes for operators: the log, and collect-env."""

import json
import os
import platform
import re
from datetime import UTC, datetime, timedelta

import pytest

from harness import TINY_LLAMA, run_tokenmill

FORGERY = 'a "quote"\r\n2026-01-01 00:00:00 error   forged \x1b[2J é'


def log_of_a_request(start_server, *flags, **variables):
    flags = [*flags, "--enable-log-requests", "--log-level", "debug", "--swap-space", 1]
    server = start_server(TINY_LLAMA, *flags, env=variables)
    server.http.post("/v1/completions?key=hush", json={"prompt": FORGERY, "max_tokens": 1})
    server.http.get("/%FF")
    assert server.stop() == 0
    return server.log


def test_every_line_is_json(start_server):
    log = log_of_a_request(start_server, TOKENMILL_LOG_FORMAT="json", TZ="XXX-9")
    lines = [json.loads(line) for line in log.splitlines()]
    for line in lines:
        assert abs(datetime.now(UTC) - datetime.fromisoformat(line["time"])) < timedelta(hours=1)
    assert {"debug", "info"} <= {line["level"] for line in lines}
    assert any(line["message"].endswith(FORGERY) for line in lines)
    answers = [(line["method"], line["path"], line["status"]) for line in lines if "client" in line]
    assert answers[-2:] == [("POST", "/v1/completions", 200), ("GET", "/\ufffd", 404)]
    assert "hush" not in log


def test_a_failure_is_json_too():
    flags = ["--log-format", "json", "--log-level", "critical", "--host", "127.0.0.1", "--port", 0]
    result = run_tokenmill("serve", "/absent", *flags)
    line = json.loads(result.stderr)
    assert (result.returncode, line["level"]) == (1, "critical")
    assert "/absent" in line["message"]


def test_a_client_cannot_forge_a_line_of_text(start_server):
    log = log_of_a_request(start_server)
    assert r'a "quote"\x0d\n2026-01-01 00:00:00 error   forged \x1b[2J é' in log
    for line in log.splitlines():
        assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (debug  |info   |warning) \S", line)


def test_routine_requests_are_logged_only_if_they_fail(start_server):
    flags = ["--disable-access-log-for-endpoints", "/load,/llm/v1/models", "--root-path", "/llm"]
    server = start_server(TINY_LLAMA, *flags)
    for path in ["/llm/metrics", "/llm/load", "/v1/models", "/version"]:
        server.http.get(path)
    server.http.post("/metrics")
    server.stop()
    assert re.findall(r'"(.*) HTTP/1.1"', server.log) == ["GET /version", "POST /metrics"]


def collect_env(**variables):
    result = run_tokenmill("collect-env", env=variables)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_collect_env_describes_the_machine(tmp_path):
    report = collect_env(OMP_NUM_THREADS=3, HF_HUB_CACHE=tmp_path, HF_HUB_OFFLINE=1)
    rows = dict(re.findall(r"^  (\S.*?)  +(.*)", report, re.MULTILINE))
    assert f"tokenmill {rows['tokenmill']}\n" == run_tokenmill("--version").stdout
    assert rows["Kernel"] == f"Linux {platform.release()} {platform.machine()}"
    assert rows["C library"] == " ".join(platform.libc_ver())
    assert f"{len(os.sched_getaffinity(0))} allowed" in rows["CPUs"]
    assert rows["Downloads"] == str(tmp_path)
    assert rows["Hugging Face"].startswith("offline")
    assert "  OMP_NUM_THREADS=3\n" in report


@pytest.mark.parametrize("endpoint", ["https://me:hunter@hub.test", "me:hunter@hub.test"])
def test_collect_env_prints_no_secret(tmp_path, endpoint):
    (tmp_path / "token").write_text("hunter")
    names = ["VLLM_API_KEY", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "OPENAI_API_KEY", "VLLM_NEW"]
    secrets = dict.fromkeys([*names, "https_proxy", "HF_ENDPOINT"], endpoint)
    report = collect_env(**secrets, HF_HOME=tmp_path, AWS_SECRET_ACCESS_KEY="hunter")
    assert "hunter" not in report
    assert "AWS" not in report
    for name in secrets:
        assert f"  {name}=(not shown)\n" in report


def test_collect_env_goes_on_past_a_bad_setting():
    report = collect_env(TOKENMILL_ISA="mmx", OMP_NUM_THREADS="many")
    assert re.search(r"Instruction set +unknown", report)
    assert "TOKENMILL_ISA=mmx" in report
