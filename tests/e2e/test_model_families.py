"""Decoder families behind the real server, against what Transformers makes of them."""

import json
import math
import shutil
from array import array
from concurrent.futures import ThreadPoolExecutor

import pytest

from api_client import complete
from harness import ROOT, TINY_LLAMA, Server
from mock_hub import REPOSITORY, WEIGHTS, MockHub

MODELS = ROOT / "tests/fixtures/models"
GPT2 = json.loads((ROOT / "tests/fixtures/gpt2.json").read_text())
# In float32, only the order of sums differs.
TOLERANCE = 0.002
FLOAT32 = ("--dtype", "float32")
ANY_TOKENIZER = ("--tokenizer", TINY_LLAMA)


@pytest.fixture(scope="module")
def gpt2():
    with Server(GPT2["model"], *FLOAT32, "--enforce-eager") as server:
        yield server


@pytest.mark.parametrize("case", GPT2["completions"], ids=lambda case: case["prompt"])
def test_gpt2_gives_the_greedy_text_of_transformers(gpt2, case):
    choice = complete(gpt2, case["prompt"], max_tokens=GPT2["max_tokens"], logprobs=1)
    assert choice["text"] == case["text"]
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(case["logprobs"], abs=TOLERANCE)


def test_gpt2_runs_to_its_last_position_and_no_further(gpt2):
    assert complete(gpt2, [13] * 1023, max_tokens=1)["finish_reason"] == "length"
    response = gpt2.http.post("/v1/completions", json={"prompt": [13] * 1025})
    assert response.status_code == 400


def expected_logprobs(folder):
    """Prompts that end at each recorded position, with the best next token's logprob."""
    expected = json.loads((folder / "expected.json").read_text())
    logits = array("f", (folder / "expected.f32").read_bytes())
    width = json.loads((folder / "config.json").read_text())["vocab_size"]
    for index, position in enumerate(expected["cases"]["plain"]["positions"]):
        row = logits[index * width : (index + 1) * width]
        yield expected["tokens"][: position + 1], max(row) - math.log(sum(map(math.exp, row)))


@pytest.mark.parametrize("family", ["gemma3", "qwen3-moe", "deepseek-v3"])
def test_prompts_that_share_a_prefix_match_transformers_at_once_and_alone(start_server, family):
    folder = MODELS / f"tiny-{family}"
    server = start_server(folder, *ANY_TOKENIZER, *FLOAT32, "--max-num-batched-tokens", 48)
    prompts, expected = zip(*expected_logprobs(folder), strict=True)

    def logprobs(prompt):
        choice = complete(server, prompt, max_tokens=24, logprobs=1, ignore_eos=True)
        return choice["logprobs"]["token_logprobs"]

    with ThreadPoolExecutor(len(prompts)) as pool:
        together = list(pool.map(logprobs, prompts))
    assert [each[0] for each in together] == pytest.approx(expected, abs=TOLERANCE)
    assert list(map(logprobs, prompts)) == together


def test_a_null_head_dim_is_the_width_over_the_heads(start_server, tmp_path):
    folder = shutil.copytree(MODELS / "tiny-llama-biased", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"head_dim": None}))
    server = start_server(folder, *ANY_TOKENIZER, *FLOAT32)
    for prompt, expected in expected_logprobs(folder):
        choice = complete(server, prompt, max_tokens=1, logprobs=1)
        assert choice["logprobs"]["token_logprobs"] == pytest.approx([expected], abs=TOLERANCE)


def test_no_code_in_a_model_folder_is_run(start_server, tmp_path):
    folder = shutil.copytree(MODELS / "tiny-chatglm", tmp_path / "model")
    witness = tmp_path / "ran"
    (folder / "modeling_chatglm.py").write_text(f"open({str(witness)!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModel": "modeling_chatglm.ChatGLMForConditionalGeneration"}
    (folder / "config.json").write_text(json.dumps(config))
    server = start_server(folder, *ANY_TOKENIZER, "--trust-remote-code")
    assert complete(server, [5, 6], max_tokens=2, ignore_eos=True)["finish_reason"] == "length"
    assert not witness.exists()


def test_dummy_weights_are_not_downloaded(start_server, tmp_path):
    hub = MockHub()
    try:
        hub.publish({path.name: path.read_bytes() for path in TINY_LLAMA.iterdir()})
        variables = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": None}
        server = start_server(REPOSITORY, "--load-format", "dummy", env=variables)
    finally:
        hub.close()
    assert complete(server, "Hello", max_tokens=2, ignore_eos=True)["finish_reason"] == "length"
    assert "config.json" in {request.name for request in hub.requests}
    assert WEIGHTS not in {request.name for request in hub.requests}
