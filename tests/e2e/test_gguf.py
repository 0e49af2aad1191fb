"""GGUF files behind the real server and the other commands."""

import contextlib
import json
import shutil

import gguf
import numpy as np
import pytest

from api_client import CHAT, HELLO, NO_SPECULATION, complete, metric, post
from gguf_files import FIXTURES, SPLIT_PARTS, fixture, rewrite
from harness import TINY_LLAMA, Server, run_tokenmill
from mock_hub import REPOSITORY, MockHub, contents

EVERY_TYPE = fixture("every-type")
END_OF_TURN = 4  # <|im_end|>, which the file does not call its end token.


def answer(server):
    return complete(server, "The mill", max_tokens=12, logprobs=1, ignore_eos=True)["logprobs"]


def inspect(model, env=None):
    result = run_tokenmill("inspect", model, "--json", env=env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def server():
    arguments = ["--quantization", "gguf", "--load-format", "gguf", "--enforce-eager"]
    with Server(EVERY_TYPE, *arguments, *NO_SPECULATION) as running:
        yield running


def test_logprobs_are_those_of_transformers_on_the_same_weights(server):
    expected = json.loads((EVERY_TYPE.parent / "expected.json").read_text())
    positions = expected["cases"]["plain"]["positions"]
    rows = np.fromfile(EVERY_TYPE.parent / "expected.f32", np.float32).reshape(len(positions), -1)
    for position, logits in zip(positions, rows, strict=True):
        choice = complete(server, expected["tokens"][: position + 1], max_tokens=1, logprobs=1)
        best = logits.max() - np.log(np.exp(logits).sum())
        assert choice["logprobs"]["token_logprobs"] == pytest.approx([best], abs=0.15)


def test_chat_takes_its_template_end_tokens_and_defaults_from_the_file(server):
    tokens = post(server, "/tokenize", messages=HELLO)["tokens"]
    assert tokens[:2] == [1, 3]  # <s><|im_start|>
    reply = post(server, CHAT, messages=HELLO, logit_bias={END_OF_TURN: 100})
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == (
        "stop",
        1,
    )
    server.wait_for_log("temperature=0.6 top_k=20")


def test_structured_output(server):
    choice = complete(server, "Hello", structured_outputs={"choice": ["the mill", "磨坊"]})
    assert choice["text"].strip() in ("the mill", "磨坊")


def test_another_tokenizer_replaces_one_that_is_missing(start_server, tiny_server, tmp_path):
    path = rewrite(fixture("mistral"), tmp_path / "a.gguf", {"tokenizer.ggml.tokens": None})
    result = run_tokenmill("serve", path, "--host", "127.0.0.1", "--port", 0)
    assert "use --tokenizer" in result.stderr
    ours = start_server(path, "--tokenizer", TINY_LLAMA)
    tokens = [post(each, "/tokenize", messages=HELLO)["tokens"] for each in (ours, tiny_server)]
    assert tokens[0] == tokens[1]


def test_a_gguf_draft_model_changes_no_reply(start_server, server):
    draft = {"model": str(SPLIT_PARTS[0]), "num_speculative_tokens": 3, "adaptive": False}
    drafting = start_server(EVERY_TYPE, "--speculative-config", json.dumps(draft))
    assert answer(drafting) == answer(server)
    assert metric(drafting, "spec_decode_num_draft_tokens_total") > 0


def test_packed_weights_follow_the_file_which_is_never_written(start_server, server, tmp_path):
    folder = shutil.copytree(EVERY_TYPE.parent, tmp_path / "model")
    path, cache = folder / "model.gguf", ("--weight-cache-dir", tmp_path / "cache")
    before = contents(folder), path.stat().st_mtime_ns
    assert run_tokenmill("compile", path, *cache).returncode == 0
    mapped = start_server(folder, *cache)
    mapped.wait_for_log("Mapped packed weights")
    assert answer(mapped) == answer(server)
    mapped.stop()
    assert (contents(folder), path.stat().st_mtime_ns) == before

    reader = gguf.GGUFReader(path, "r+")
    next(tensor for tensor in reader.tensors if "ffn_up" in tensor.name).data[:] = 0
    reader.data.flush()
    assert answer(start_server(path, *cache)) != answer(server)


@pytest.mark.parametrize("paths", [[EVERY_TYPE], SPLIT_PARTS], ids=["every type", "Q4_K_M"])
def test_weights_keep_their_size(paths):
    tensors = [tensor for path in paths for tensor in gguf.GGUFReader(path).tensors]
    found = inspect(paths[0])
    assert found["parameters"] == sum(tensor.n_elements for tensor in tensors)
    assert found["weight_bytes"] == pytest.approx(sum(each.n_bytes for each in tensors), rel=0.1)
    assert found["weight_format"].startswith("gguf (")


def test_a_repository_is_inspected_from_its_headers_and_then_served(start_server, tmp_path):
    variables = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": None}
    with contextlib.closing(MockHub()) as hub:
        hub.publish(contents(FIXTURES / "split") | {"a-BF16.gguf": fixture("llama3").read_bytes()})
        variables |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": None}
        for name, path in {"Q4_K_M": SPLIT_PARTS[0], "BF16": fixture("llama3")}.items():
            remote, local = inspect(f"{REPOSITORY}:{name}", variables), inspect(path)
            for key in ["weights_fault", "weight_bytes", "weight_format", "max_model_len"]:
                assert remote[key] == local[key]
        assert not list(tmp_path.rglob("*.gguf"))
        served = start_server(f"{REPOSITORY}:Q4_K_M", env=variables)
    assert served.http.get("/v1/models").json()["data"][0]["id"] == f"{REPOSITORY}:Q4_K_M"
    assert answer(served) == answer(start_server(SPLIT_PARTS[0]))


def test_a_float_file_can_be_quantized_at_load(start_server):
    start_server(fixture("qwen3"), "-q", "int8").wait_for_log("int8, from gguf (BF16)")


def test_a_file_that_pools_its_last_token_embeds(start_server, tmp_path):
    path = rewrite(fixture("qwen3"), tmp_path / "a.gguf", {"qwen3.pooling_type": 3})
    servers = start_server(path), start_server(fixture("qwen3"), "--convert", "embed")
    ours, converted = (post(each, "/v1/embeddings", input="The mill")["data"] for each in servers)
    assert ours == converted


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("-q", "awq"), "--quantization awq contradicts"),
        (("--load-format", "safetensors"), "is a GGUF file: drop --load-format"),
    ],
)
def test_options_that_contradict_the_file(flags, message):
    result = run_tokenmill("compile", EVERY_TYPE, *flags)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"qwen2.feed_forward_length": 4096}, "but the file's metadata implies [4096"),
        ({"qwen2.block_count": 1}, "the model that the file's metadata describes has no use"),
    ],
)
def test_tensors_that_contradict_the_metadata(tmp_path, changes, message):
    result = run_tokenmill("compile", rewrite(fixture("qwen2"), tmp_path / "a.gguf", changes))
    assert result.returncode == 1
    assert message in result.stderr


def test_a_bad_scale_stops_the_load_and_a_bad_type_shows_in_inspect(tmp_path):
    path = shutil.copy(EVERY_TYPE, tmp_path)
    tensor = next(each for each in gguf.GGUFReader(path, "r+").tensors if "ffn_up" in each.name)
    tensor.data[100, :2] = 0xFF
    result = run_tokenmill("compile", path)
    assert result.returncode == 1
    assert f"{path}: tensor {tensor.name} has a scale that is NaN" in result.stderr
    tensor.field.parts[4][0] = gguf.GGMLQuantizationType.Q3_K
    assert f"tensor {tensor.name} is Q3_K" in inspect(path)["weights_fault"]
