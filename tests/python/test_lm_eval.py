"""lm_eval scores SmolLM2 through tokenmill as it does through Transformers in float32."""

import json

import pytest

from harness import ROOT, SMOLLM, Server

FOLDER = ROOT / "tests/python/evaluation"
HF = json.loads((FOLDER / "hf.json").read_text())


def check_scores(installed, model, model_args):
    result = installed.attempt("python", FOLDER / "score.py", model, model_args)
    assert result.returncode == 0, result.stderr
    ours = json.loads(result.stdout)
    # 16-bit rounding moves a sum of logprobs by hundredths; a misplaced token by whole units.
    assert ours["loglikelihoods"] == pytest.approx(HF["loglikelihoods"], abs=0.25)
    for key in ("scores", "answers", "is_greedy"):
        assert ours[key] == HF[key]


def test_as_vllm(installed):
    check_scores(installed, "vllm", f"pretrained={SMOLLM},dtype=float32,max_model_len=256")


def test_as_local_completions(installed):
    with Server(SMOLLM, "--dtype", "float32", "--max-model-len", 256) as server:
        model_args = f"model={SMOLLM},base_url={server.url}/v1/completions,max_length=256"
        check_scores(installed, "local-completions", model_args)
