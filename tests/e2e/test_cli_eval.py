"""`tokenmill eval`, against figures that Transformers computed (fixtures/make_eval.py)."""

import json
import math
import shutil
import struct

import pytest

from harness import ROOT, SMOLLM, TINY_LLAMA, run_tokenmill

FIXTURES = ROOT / "tests/fixtures"
TEXT = FIXTURES / "eval/text.txt"
EXPECTED = json.loads((FIXTURES / "eval/expected.json").read_text())


def evaluate(model, *flags, text=TEXT):
    result = run_tokenmill("eval", model, "--text", text, "--json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(model, *flags, text=TEXT):
    result = run_tokenmill("eval", model, "--text", text, *flags)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Weights:" not in result.stderr, "refused only after loading"
    return result.stderr


def with_tokenizer(folder, edit):
    shutil.copytree(TINY_LLAMA, folder)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    edit(tokenizer)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@pytest.mark.parametrize("name", EXPECTED["cases"])
def test_figures_match_transformers(name, copy_model, tmp_path):
    case = EXPECTED["cases"][name]
    model = with_tokenizer(tmp_path / "ours", lambda it: it.update(case.get("tokenizer", {})))
    found = evaluate(
        model,
        *("--against", copy_model(**EXPECTED["against"]), "--dtype", "float32"),
        *("--window", case["window"], "--skip", case["skip"]),
    )
    assert {key: found[key] for key in case["figures"]} == pytest.approx(case["figures"], rel=1e-4)


def test_a_real_model_matches_transformers():
    found = evaluate(SMOLLM, "--window", EXPECTED["smollm"]["window"], "--dtype", "float32")
    assert found["perplexity"] == pytest.approx(EXPECTED["smollm"]["perplexity"], rel=1e-4)


def test_formats_apply_to_the_first_model_only():
    exact = evaluate(TINY_LLAMA, "--against", TINY_LLAMA, "--dtype", "float32")
    assert (exact["kl_divergence"], exact["top_token_agreement"]) == (0, 1)
    divergences = []
    for flags in [("--kv-cache-dtype", "mxint8"), ("--quantization", "mxfp6")]:
        found = evaluate(TINY_LLAMA, "--against", TINY_LLAMA, *flags)
        assert found["against_perplexity"] == exact["perplexity"]
        divergences.append(found["kl_divergence"])
    assert 0 < divergences[0] < divergences[1] < 0.1


def test_steps_and_threads_change_no_figure():
    flags = ("--against", TINY_LLAMA, "-q", "int8", "--window", 200, "--skip", 70, "--windows", 2)
    plain = evaluate(TINY_LLAMA, *flags)
    assert plain["scored_tokens"] == 2 * 129
    assert evaluate(TINY_LLAMA, *flags, "--max-num-batched-tokens", 37, "--threads", 1) == plain


def test_the_table_has_the_same_figures():
    flags = ("--against", TINY_LLAMA, "--quantization", "mxfp6")
    found = evaluate(TINY_LLAMA, *flags)
    table = run_tokenmill("eval", TINY_LLAMA, "--text", TEXT, *flags).stdout
    assert "511 tokens in 1 window of 512" in table
    assert f"Perplexity      {found['perplexity']:.4f} ± {found['perplexity_error']:.4f}" in table
    assert f"Change          {found['perplexity_ratio'] - 1:+.2%}" in table
    assert f"KL divergence   {found['kl_divergence']:.6f}" in table
    assert f"Same top token  {found['top_token_agreement']:.1%}" in table


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_saved_on_windows_scores_the_same(encoding, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text(TEXT.read_text(), encoding=encoding, newline="\r\n")
    assert evaluate(TINY_LLAMA, text=text) == evaluate(TINY_LLAMA)


def test_the_default_window_shrinks_to_the_text_or_the_context(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("Owls hunt at dusk")
    found = evaluate(TINY_LLAMA, text=text)
    assert (found["windows"], found["scored_tokens"]) == (1, found["window"] - 1)
    assert evaluate(TINY_LLAMA, "--max-model-len", 48)["window"] == 48


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (b"", (), "is too short: scoring needs 2 tokens, and it has 0"),
        (b"Owls hunt", ("--skip", 20), "scoring needs 22 tokens"),
        (b"Owls hunt", ("--window", 64), "not 1 times 64"),
        (b"Owls hunt " * 20, ("--window", 8, "--windows", 900), "not 900 times 8"),
        (b"Owls hunt", ("--window", 4, "--skip", 3), "a window of 4 tokens leaves none to score"),
        (b"Owls hunt", ("--window", 5000), "--window 5000 is more than the 4096 tokens"),
        ("tea\ncafé au lait".encode("latin-1"), (), "not UTF-8 text: line 2 has the byte 0xE9"),
        ("Owls hunt".encode("utf-16-le"), (), "not UTF-8 text: line 1 has the byte 0x00"),
    ],
)
def test_an_unfit_text_is_refused(content, flags, message, tmp_path):
    text = tmp_path / "text.txt"
    text.write_bytes(content)
    assert message in refusal(TINY_LLAMA, *flags, text=text)


def test_a_missing_text_is_refused(tmp_path):
    assert "absent.txt: No such file" in refusal(TINY_LLAMA, text=tmp_path / "absent.txt")
    result = run_tokenmill("eval", TINY_LLAMA)
    assert result.returncode == 2
    assert "--text FILE" in result.stderr


def test_different_vocabularies_are_refused(copy_model, tmp_path):
    def swap(tokenizer):
        ids = tokenizer["model"]["vocab"]
        ids["a"], ids["b"] = ids["b"], ids["a"]

    swapped = with_tokenizer(tmp_path / "swapped", swap)
    assert f"is 'a' in {TINY_LLAMA}, and 'b' in" in refusal(TINY_LLAMA, "--against", swapped)
    smaller = copy_model(vocab_size=100)
    assert f"384 tokens, and {smaller} has 100" in refusal(TINY_LLAMA, "--against", smaller)
    assert "has only 100 tokens" in refusal(smaller)


def test_a_pooling_model_is_refused():
    assert "is a pooling model" in refusal(TINY_LLAMA, "--runner", "pooling")


def test_broken_weights_give_no_figure(copy_model):
    weights = copy_model() / "model.safetensors"
    content = bytearray(weights.read_bytes())
    start = 8 + struct.unpack_from("<Q", content)[0]
    offset = start + json.loads(content[8:start])["model.norm.weight"]["data_offsets"][0]
    content[offset : offset + 4] = struct.pack("<f", math.nan)
    weights.write_bytes(content)
    result = run_tokenmill("eval", weights.parent, "--text", TEXT)
    assert (result.returncode, result.stdout) == (1, "")
    assert "logits that are NaN or infinite" in result.stderr
