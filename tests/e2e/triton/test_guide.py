"""The sample repository and client, on real weights, as a guide to Triton would use them."""

import json
import shlex
import subprocess
import sys

import pytest

from harness import ROOT
from triton_harness import Triton

EXAMPLES = ROOT / "examples/triton"
CURL = (
    "curl -X POST localhost:8000/v2/models/vllm_model/generate -d "
    """'{"text_input": "My name is","parameters":{"stream":false, "temperature": 0, """
    """"max_tokens":1000}}'"""
)


@pytest.fixture(scope="module")
def server():
    with Triton(EXAMPLES / "model_repository", env={"VLLM_QAIC_NUM_CORES": 16}) as server:
        yield server


def test_the_curl_line_gets_its_answer_in_a_context_of_256(server):
    assert CURL in (ROOT / "docs/triton.md").read_text()
    command = [*shlex.split(CURL), "--connect-to", f"localhost:8000:{server.address}"]
    reply = json.loads(subprocess.check_output(command))
    assert (reply["model_name"], reply["model_version"]) == ("vllm_model", "1")
    assert reply["text_output"].startswith("My name is ")
    assert server.openai.http.get("/v1/models/vllm_model").json()["max_model_len"] == 256


def test_the_sample_client(server):
    command = [sys.executable, EXAMPLES / "client.py", "--url", server.grpc_address]
    printed = subprocess.check_output([*command, "--max-tokens=4"], text=True)
    assert printed.startswith("The capital of France is Paris")
    assert "\n---\nOwls hunt " in printed
    failed = subprocess.run([*command, "--model=owl"], capture_output=True, text=True)
    assert (failed.returncode, "'owl' is not loaded" in failed.stderr) == (1, True)
