"""What we read in GGUF files, against the `gguf` package, and what we refuse."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from gguf_files import SPLIT_PARTS, fixture, rewrite
from harness import BIN_DIR

QUANTIZED = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL"]
EVERY_TYPE = fixture("every-type")
UP = "blk.0.ffn_up.weight"


def run(path, folder):
    command = [BIN_DIR / "gguf_driver", path, folder]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)


def read(path):
    """The config, and each tensor's values."""
    with tempfile.TemporaryDirectory() as folder:
        result = run(path, folder)
        assert result.returncode == 0, result.stderr
        values = {file.name: np.fromfile(file, np.float32) for file in Path(folder).iterdir()}
    return json.loads(result.stdout), values


def refusal(path):
    with tempfile.TemporaryDirectory() as folder:
        result = run(path, folder)
    assert result.returncode == 1
    return result.stderr


def tensor_in(reader, name):
    return next(tensor for tensor in reader.tensors if tensor.name == name)


@pytest.fixture
def editable(tmp_path):
    """A copy of the file with every type, and a reader whose arrays write to it."""
    path = Path(shutil.copy(EVERY_TYPE, tmp_path))
    return path, gguf.GGUFReader(path, "r+")


@pytest.mark.parametrize(
    ("paths", "types"),
    [
        ([EVERY_TYPE], QUANTIZED),
        (SPLIT_PARTS, ["Q4_K", "Q6_K"]),
        ([fixture("llama3")], ["BF16"]),
        ([fixture("mistral")], ["F16"]),
        ([fixture("llama-biased")], []),
    ],
)
def test_weights_equal_those_that_gguf_decodes(paths, types):
    config, ours = read(paths[0])
    stored = {tensor.name: tensor for path in paths for tensor in gguf.GGUFReader(path).tensors}
    stored.pop("rope_freqs.weight", None)
    assert {tensor.tensor_type.name for tensor in stored.values()} == {"F32", *types}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    assert len(ours) == len(stored)
    for name, values in ours.items():
        tensor = stored[names.get_name(name, (".weight", ".bias"))]
        expected = gguf.dequantize(tensor.data, tensor.tensor_type)
        if "q_proj" in name or "k_proj" in name:
            pairs = expected.reshape(-1, config["head_dim"] // 2, 2, *expected.shape[1:])
            expected = pairs.swapaxes(1, 2)
        np.testing.assert_array_equal(values, expected.ravel(), name)


@pytest.mark.parametrize("name", QUANTIZED)
def test_any_bytes_decode_as_in_gguf(tmp_path, name):
    """A quantizer never writes some codes, such as -128."""
    values, size = gguf.GGML_QUANT_SIZES[Type[name]]
    blocks = np.random.default_rng(1).integers(0, 256, (256 * 256 // values, size), np.uint8)
    for top_byte in [size - 1] if name == "Q6_K" else [1, 3]:
        if top_byte != 3 or name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K"):
            blocks[:, top_byte] &= 0xBF  # Keeps the scales finite.
    data = blocks.reshape(256, -1)
    path = rewrite(
        EVERY_TYPE, tmp_path / "a.gguf", {}, lambda t: t.update({UP: (data, Type[name])})
    )
    ours = read(path)[1]["model.layers.0.mlp.up_proj.weight"]
    np.testing.assert_array_equal(ours, gguf.dequantize(data, Type[name]).ravel())


def assert_same_weights(path, original):
    ours, expected = read(path)[1], read(original)[1]
    assert ours.keys() == expected.keys()
    assert all(np.array_equal(ours[name], expected[name]) for name in ours)


def test_another_alignment_and_no_extension(tmp_path):
    path = rewrite(EVERY_TYPE, tmp_path / "sha256-1f", {"general.alignment": 4096})
    assert_same_weights(path, EVERY_TYPE)


def test_early_mixtral_files_have_a_tensor_for_each_expert(tmp_path):
    def unstack(tensors):
        for name in [name for name in tensors if "_exps" in name]:
            stack, kind = tensors.pop(name)
            tensors |= {name.replace("_exps", f".{i}"): (one, kind) for i, one in enumerate(stack)}

    path = rewrite(fixture("mixtral"), tmp_path / "a.gguf", {}, unstack)
    assert_same_weights(path, fixture("mixtral"))


@pytest.mark.parametrize(("name", "depth"), [("gemma2", 46), ("gemma3", 62)])
def test_gemma_27b_scales_queries_by_its_own_rule(tmp_path, name, depth):
    path = rewrite(fixture(name), tmp_path / "a.gguf", {f"{name}.block_count": depth})
    assert read(path)[0]["query_pre_attn_scalar"] == 32 // 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"general.architecture": "mamba"}, "general.architecture mamba is not supported"),
        ({"general.type": "adapter"}, "is not a language model: its general.type is adapter"),
        ({"llama.block_count": None}, "llama.block_count is missing"),
        ({"llama.block_count": "two"}, "llama.block_count must be a 32-bit integer"),
        ({"llama.attention.head_count": 0}, "head_count must be greater than 0"),
        ({"llama.attention.head_count_kv": [1, 2]}, "differs from layer to layer"),
        ({"llama.attention.head_count_kv": 3}, "blk.0.attn_k.weight has 64 rows"),
        ({"llama.attention.layer_norm_rms_epsilon": float("nan")}, "epsilon must be a number"),
        ({"llama.rope.dimension_count": 32}, "dimension_count must be 64"),
        ({"llama.rope.scaling.type": "longrope"}, "must be none, linear or yarn"),
        ({"llama.pooling_type": 4}, "llama.pooling_type 4 is not supported"),
    ],
)
def test_bad_metadata_is_refused_by_key(tmp_path, changes, message):
    path = rewrite(EVERY_TYPE, tmp_path / "a.gguf", changes)
    error = refusal(path)
    assert error.startswith(str(path))
    assert message in error


AXES, SHAPE, TYPE, OFFSET = range(2, 6)


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        (TYPE, Type.Q2_K, "is Q2_K, which is not supported"),
        (TYPE, Type.IQ4_XS, "is IQ4_XS, which is not supported"),
        (TYPE, 999, "is of the unknown type 999"),
        (TYPE, Type.Q4_1, "the file is damaged"),
        (OFFSET, 0, "has the offset 0"),
        (OFFSET, 2**64 - 32, "has the offset"),
        (AXES, 9, "has 9 axes"),
        (SHAPE, 0, "has an axis of 0"),
        (SHAPE, 2**63, "has an axis of"),
        (SHAPE, 2**20, "runs past the end of the file"),
        (SHAPE, 250, "has rows of 250 values"),
        (SHAPE, 512, "the file is damaged"),
    ],
)
def test_an_entry_that_lies_is_refused_by_name(editable, part, value, message):
    path, reader = editable
    name = "blk.0.attn_q.weight"
    tensor_in(reader, name).field.parts[part][0] = value
    error = refusal(path)
    assert error.startswith(f"{path}: ")
    assert f"tensor {name} " in error
    assert message in error


@pytest.mark.parametrize("name", QUANTIZED)
@pytest.mark.parametrize("bits", [0x7E00, 0xFC00], ids=["nan", "infinite"])
def test_a_scale_that_is_no_number_is_refused(editable, name, bits):
    path, reader = editable
    tensor = next(tensor for tensor in reader.tensors if tensor.tensor_type.name == name)
    last_block = tensor.data[-1, -gguf.GGML_QUANT_SIZES[Type[name]][1] :].view(np.uint16)
    last_block[-1 if name == "Q6_K" else 0] = bits
    assert f"{path}: tensor {tensor.name} has a scale that is NaN" in refusal(path)


def test_a_cut_off_file_names_where_it_ends(tmp_path):
    path, whole = tmp_path / "a.gguf", EVERY_TYPE.read_bytes()
    reader = gguf.GGUFReader(EVERY_TYPE)
    tensor = tensor_in(reader, UP)
    for size, place in [
        (0, "the header"),
        (reader.fields["tokenizer.ggml.tokens"].offset + 500, "tokenizer.ggml.tokens"),
        (tensor.field.offset + 40, f"tensor {UP}"),
        (tensor.data_offset + tensor.n_bytes - 1, f"tensor {UP}"),
    ]:
        path.write_bytes(whole[:size])
        error = refusal(path)
        assert error.startswith(f"{path}: ")
        assert f"{place} runs past" in error


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"<html>", "is not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"GGUF\1\0\0\0", "version 1 is not supported"),
        (b"GGUF\0\0\0\3", "big-endian"),
    ],
)
def test_other_kinds_of_file(tmp_path, start, message):
    (tmp_path / "a.gguf").write_bytes(start + bytes(100))
    assert message in refusal(tmp_path / "a.gguf")


def test_parts_must_all_be_there_and_in_their_places(tmp_path):
    first, second, third = (Path(shutil.copy(part, tmp_path)) for part in SPLIT_PARTS)
    assert "must end in -00001-of-00003.gguf" in refusal(shutil.copy(first, tmp_path / "a.gguf"))
    third.replace(second)
    assert f"{second} is part 3 of 3, but part 2 of 3 is needed" in refusal(first)
    second.unlink()
    assert f"{second} is missing" in refusal(first)
