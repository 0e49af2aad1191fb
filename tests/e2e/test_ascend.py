"""Running the checkpoints that msModelSlim wrote, from a folder and from a hub."""

import json
import shutil

import pytest

from harness import ROOT, TINY_LLAMA, run_tokenmill
from mock_hub import REPOSITORY, MockHub, contents

ASCEND = ROOT / "tests/fixtures/ascend"
TOKENIZER = ("--tokenizer", TINY_LLAMA)


def logprobs(server):
    request = {"prompt": [5, 9, 30, 21], "max_tokens": 4, "temperature": 0, "logprobs": 0}
    reply = server.http.post("/v1/completions", json=request | {"ignore_eos": True})
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]["logprobs"]["token_logprobs"]


def compile_model(model, tmp_path, *flags, **variables):
    cache = {"TOKENMILL_WEIGHT_CACHE_DIR": tmp_path / "cache"}
    return run_tokenmill("compile", model, *TOKENIZER, *flags, env=cache | variables)


@pytest.fixture
def hub():
    hub = MockHub()
    yield hub
    hub.close()


@pytest.mark.parametrize(
    ("name", "types"),
    [
        ("smoothed", "W8A8, W8A8_DYNAMIC, W8A8_MIX"),
        ("experts", "W4A8_DYNAMIC, W8A16, W8A8, W8A8_DYNAMIC"),
    ],
)
def test_it_is_detected_may_be_named_and_is_left_as_it_is(start_server, tmp_path, name, types):
    folder = shutil.copytree(ASCEND / name, tmp_path / "model")
    detected = start_server(folder, *TOKENIZER, "--enforce-eager")
    detected.wait_for_log(f" in ascend ({types}), ")
    assert compile_model(folder, tmp_path).returncode == 0
    cache = {"TOKENMILL_WEIGHT_CACHE_DIR": tmp_path / "cache"}
    named = start_server(folder, *TOKENIZER, "--quantization", "ascend", env=cache)
    assert logprobs(named) == logprobs(detected)
    assert contents(folder) == contents(ASCEND / name)


def test_mxfp6_requantizes(start_server):
    server = start_server(ASCEND / "smoothed", *TOKENIZER, "--quantization", "mxfp6")
    server.wait_for_log(" in mxfp6, from ascend (")
    plain = logprobs(start_server(ASCEND / "smoothed", *TOKENIZER))
    assert logprobs(server) != plain
    assert logprobs(server)[0] == pytest.approx(plain[0], abs=0.5)


@pytest.mark.parametrize("name", ["experts", "smoothed", "w4a8-old", "w4a16-groups"])
def test_a_hub_gives_the_description_and_the_weights(hub, tmp_path, name):
    files = contents(ASCEND / name)
    del files["expected.safetensors"]
    # People upload the index of the model that they quantized, too.
    hub.publish(files | {"model.safetensors.index.json": b'{"weight_map": {"a": "gone"}}'})
    for offline in (0, 1):
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": offline}
        result = compile_model(REPOSITORY, tmp_path, "--download-dir", tmp_path, **variables)
        assert result.returncode == 0, result.stderr
    assert contents(next(tmp_path.glob("models--*/snapshots/*"))) == files


def test_inspect_needs_only_the_description(tmp_path):
    def inspect(folder):
        return json.loads(run_tokenmill("inspect", folder, "--json").stdout)

    whole = ASCEND / "w4a8-groups"
    bare = shutil.copytree(whole, tmp_path / "model", ignore=shutil.ignore_patterns("*tensors"))
    assert inspect(bare)["weights_fault"] is None
    assert inspect(bare)["weight_bytes"] == pytest.approx(inspect(whole)["weight_bytes"], rel=0.2)


def test_a_contradiction_names_both_sides(tmp_path):
    result = compile_model(ASCEND / "w8a8-old", tmp_path, "--quantization", "awq")
    assert result.returncode == 1
    assert "--quantization awq contradicts" in result.stderr
    assert "quantized with ascend (W8A8)" in result.stderr


def test_a_cut_off_file_is_refused(tmp_path):
    folder = shutil.copytree(ASCEND / "w8a8-old", tmp_path / "model")
    weights = folder / "quant_model_weight_w8a8.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    result = compile_model(folder, tmp_path)
    assert result.returncode == 1
    assert f"{weights}: " in result.stderr
    assert "tensor model.layers.0." in result.stderr
