"""Requests that schemathesis makes from /openapi.json, sound or not, never get a 5xx."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import TINY_LLAMA

EXAMPLES = os.environ.get("SCHEMATHESIS_EXAMPLES", "10")
POOLING_ROUTES = "embeddings|pooling|classify|score|rerank"


def likelier_forms(form):
    """A made-up model, or dozens of random fields, would end most requests at the first checks."""
    fields = form.get("properties", {}) | {"model": {"const": "tiny"}}
    required = {name: fields[name] for name in form.get("required", [])}
    few = {"additionalProperties": False, "maxProperties": len(required) + 2}
    return [form | {"properties": required} | few, form | {"properties": fields} | few, form]


# This model takes no images and the routes that load adapters are off, so nothing is fetched.
@pytest.mark.parametrize(
    ("runner", "filter_flag"),
    [("generate", "--exclude-path-regex"), ("pooling", "--include-path-regex")],
)
def test_no_request_is_a_server_error(start_server, tmp_path, runner, filter_flag):
    server = start_server(
        *(TINY_LLAMA, "--runner", runner, "--served-model-name", "tiny", "--threads", 1),
        *("--max-request-sequences", 8, "--override-generation-config.max_new_tokens", 4),
        *("--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
        env={"VLLM_ENABLE_RESPONSES_API_STORE": 1, "VLLM_SERVER_DEV_MODE": 1},
    )
    document = server.http.get("/openapi.json").json()
    for operation in (each for path in document["paths"].values() for each in path.values()):
        for content in operation.get("requestBody", {}).get("content", {}).values():
            forms = content["schema"].get("anyOf", [content["schema"]])
            content["schema"] = {"anyOf": [new for form in forms for new in likelier_forms(form)]}
    (tmp_path / "openapi.json").write_text(json.dumps(document))

    command = [Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"]
    command += ["--url", server.url, filter_flag, POOLING_ROUTES, "--checks", "not_a_server_error"]
    command += ["--phases", "fuzzing", "--max-examples", EXAMPLES, "--seed", "1"]
    command += ["--generation-database", "none", "--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=3600)
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert re.search(r'"POST /\S+ HTTP/1.1" 200', server.log)
    assert re.search(r'"POST /\S+ HTTP/1.1" 400', server.log)
