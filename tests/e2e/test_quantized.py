"""Serving the checkpoints that quantization tools wrote, and --quantization."""

import contextlib
import json
import shutil

import pytest

from harness import ROOT, TINY_LLAMA, free_port, run_tokenmill
from mock_hub import REPOSITORY, MockHub, contents

QUANTIZED = ROOT / "tests/fixtures/quantized"
AWQ = QUANTIZED / "awq-chat"
TOKENIZER = ("--tokenizer", TINY_LLAMA)


def logprobs(server):
    request = {"prompt": [5, 9, 33, 21], "max_tokens": 4, "temperature": 0, "logprobs": 0}
    reply = server.http.post("/v1/completions", json=request | {"ignore_eos": True})
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["logprobs"]["token_logprobs"]


def refusal(model, *flags):
    address = ("--host", "127.0.0.1", "--port", free_port())
    result = run_tokenmill("serve", model, *TOKENIZER, *flags, *address)
    assert result.returncode == 1, result.stderr
    return result.stderr


def snapshot(folder):
    return {file.name: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("model", "name", "logged"),
    [
        ("awq-chat", "awq_marlin", "awq (4-bit, groups of 32)"),
        ("gptq-4-actorder", "gptq_marlin", "gptq (4-bit, groups of 16, activation order)"),
        ("ct-w8a8-static", "compressed-tensors", "compressed-tensors (W8A8 static, per channel)"),
        ("fp8-blocks", "fp8", "fp8 (blocks of 128x128)"),
        ("mxfp4-experts", "mxfp4", "mxfp4 (experts only)"),
    ],
)
def test_a_format_is_detected_may_be_named_and_is_left_as_it_is(
    start_server, tmp_path, model, name, logged
):
    folder = shutil.copytree(QUANTIZED / model, tmp_path / "model")
    before = snapshot(folder)
    cache = {"TOKENMILL_WEIGHT_CACHE_DIR": tmp_path / "cache"}
    detected = start_server(folder, *TOKENIZER, "--enforce-eager")
    detected.wait_for_log(f" in {logged}, ")
    packing = run_tokenmill("compile", folder, *TOKENIZER, env=cache)
    assert packing.returncode == 0, packing.stderr
    named = start_server(folder, *TOKENIZER, "--quantization", name, env=cache)
    named.wait_for_log("Mapped packed weights")
    assert logprobs(named) == logprobs(detected)
    assert snapshot(folder) == before


def test_a_repository_as_autogptq_left_it_is_downloaded(start_server, tmp_path):
    folder = QUANTIZED / "gptq-4-actorder"
    files = contents(folder)
    config = json.loads(files["config.json"])
    settings = config.pop("quantization_config") | {"model_file_base_name": "gptq_model-4bit-16g"}
    files["config.json"] = json.dumps(config).encode()
    files["quantize_config.json"] = json.dumps(settings).encode()
    files["gptq_model-4bit-16g.safetensors"] = files.pop("model.safetensors")
    variables = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": None}
    with contextlib.closing(MockHub()) as hub:
        hub.publish(files)
        variables |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": None}
        served = start_server(REPOSITORY, *TOKENIZER, env=variables)
    assert logprobs(served) == logprobs(start_server(folder, *TOKENIZER))


def test_mxfp6_requantizes(start_server):
    server = start_server(AWQ, *TOKENIZER, "--quantization", "mxfp6")
    server.wait_for_log(" in mxfp6, from awq (4-bit, groups of 32), ")
    plain = logprobs(start_server(AWQ, *TOKENIZER))
    assert logprobs(server) != plain
    assert logprobs(server)[0] == pytest.approx(plain[0], abs=0.5)


def test_int4_quantizes_floats(start_server):
    server = start_server(TINY_LLAMA, "--quantization", "int4")
    server.wait_for_log(" in int4, ")
    assert len(logprobs(server)) == 4


@pytest.mark.parametrize(
    ("model", "name", "found"),
    [
        (AWQ, "gptq_marlin", "quantized with awq"),
        (AWQ, "ascend", "quantized with awq"),
        (AWQ, "int4", "quantized with awq"),
        (TINY_LLAMA, "awq", "unquantized"),
        (TINY_LLAMA, "gguf", "unquantized"),
    ],
)
def test_a_contradiction_names_both_sides(model, name, found):
    message = refusal(model, "--quantization", name)
    assert f"--quantization {name} contradicts {model}, which is {found}" in message


@pytest.mark.parametrize(
    ("target", "name", "draft", "logged"),
    [(AWQ, "awq", TINY_LLAMA, "bfloat16"), (TINY_LLAMA, "int8", AWQ, "awq")],
)
def test_a_draft_model_keeps_its_own_format(start_server, target, name, draft, logged):
    drafting = json.dumps({"model": str(draft), "num_speculative_tokens": 2})
    flags = ("--quantization", name, "--speculative-config", drafting)
    server = start_server(target, *TOKENIZER, *flags)
    server.wait_for_log(f"Draft weights: LlamaForCausalLM in {logged}")


def test_inspect_sizes_deepseek_v3_as_it_is_published():
    settings = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
    overrides = ("--hf-overrides", json.dumps({"quantization_config": settings}))
    model = ROOT / "tests/fixtures/published/DeepSeek-V3"
    found = json.loads(run_tokenmill("inspect", model, "--json", *overrides).stdout)
    assert found["weights_fault"] is None
    assert found["weight_bytes"] == pytest.approx(found["parameters"], rel=0.05)
