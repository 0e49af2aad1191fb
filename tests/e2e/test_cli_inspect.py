"""`tokenmill inspect`, against published figures and against what the server really takes."""

import contextlib
import json
import re

import pytest

from harness import ROOT, TINY_LLAMA, run_tokenmill
from mock_hub import REPOSITORY, WEIGHTS, MockHub, contents

PUBLISHED = ROOT / "tests/fixtures/published"


def inspect(model, *arguments, env=None):
    result = run_tokenmill("inspect", model, "--json", *arguments, env=env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


# Billions, as each model's card gives them.
@pytest.mark.parametrize(
    ("name", "total", "active"),
    [
        ("Qwen2.5-7B", 7.61, 7.61),
        ("Qwen2.5-72B", 72.7, 72.7),
        ("Qwen3-30B-A3B", 30.5, 3.3),
        ("TinyLlama-1.1B", 1.1, 1.1),
        ("chatglm3-6b", 6.24, 6.24),
        ("DeepSeek-V3", 671, 37),
    ],
)
def test_published_shapes_have_their_published_sizes(name, total, active):
    found = inspect(PUBLISHED / name)
    assert found["parameters"] == pytest.approx(total * 1e9, rel=0.002)
    assert found["active_parameters"] == pytest.approx(active * 1e9, rel=0.02)
    assert found["weight_bytes"] == pytest.approx(2 * found["parameters"], rel=0.01)


def test_the_cache_follows_the_options():
    found = inspect(PUBLISHED / "Qwen2.5-7B", "--max-model-len", 4096, "--kv-cache-dtype=float32")
    values = 28 * 4 * 128 * 2  # Layers, heads, width, K and V. A page also has some padding.
    assert found["kv_bytes_per_token"] == pytest.approx(4 * values, rel=0.02)
    assert found["kv_bytes_per_context"] == 4096 * found["kv_bytes_per_token"]


@pytest.mark.parametrize("flags", [(), ("--quantization", "mxfp6", "--kv-cache-dtype", "mxint8")])
def test_it_foretells_what_the_server_takes(start_server, flags):
    flags = (*flags, "--kv-cache-memory-bytes", "100k")
    found = inspect(TINY_LLAMA, *flags)
    server = start_server(TINY_LLAMA, *flags)
    server.wait_for_log(f"in {found['weight_format']}, {found['weight_bytes'] / 1024:.1f} KiB")
    served = server.http.get("/v1/models").json()["data"][0]["max_model_len"]
    assert found["max_model_len_that_fits"] == served < found["max_model_len"]


def test_weights_of_no_declared_type_count_as_float32(copy_model):
    assert inspect(copy_model(dtype=None))["weight_format"] == "float32"


def test_the_report_is_readable():
    hqq = ("--hf-overrides", '{"quantization_config": {"quant_method": "hqq"}}')
    report = run_tokenmill("inspect", PUBLISHED / "DeepSeek-V3", *hqq).stdout
    for row in [
        r"Supported +the architecture, but not these weights: .*hqq.*",
        r"Parameters +671,026,419,200",
        r"Active +37,[\d,]+ for a token, with 8 of 256 experts",
        r" +[\d.]+ GiB with --quantization mxfp6",
    ]:
        assert re.search(f"^{row}$", report, re.MULTILINE), report


def test_an_unsupported_model_is_refused_by_name(copy_model):
    result = run_tokenmill(
        "inspect", copy_model(architectures=["OwlForCausalLM"], model_type="owl")
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "OwlForCausalLM" in result.stderr


@pytest.mark.parametrize("command", ["inspect", "serve"])
def test_inspecting_or_serving_random_weights_fetches_no_real_ones(start_server, tmp_path, command):
    with contextlib.closing(MockHub()) as hub:
        hub.publish(contents(TINY_LLAMA))
        variables = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path}
        variables |= {"HF_HUB_OFFLINE": None, "HF_TOKEN": None}
        if command == "inspect":
            inspect(REPOSITORY, env=variables)
        else:
            start_server(REPOSITORY, "--load-format", "dummy", env=variables)
    asked = {request.name for request in hub.requests}
    assert "config.json" in asked
    assert WEIGHTS not in asked
