"""Finding a GGUF model: in a repository, on a mirror that lists nothing, and in a folder."""

import shutil

import pytest
from huggingface_hub import hf_hub_download

from gguf_files import SPLIT_PARTS, fixture, rewrite
from mock_hub import REPOSITORY

MODEL = fixture("llama3").read_bytes()
NAMES = [
    "Flour-Q4_K_M.gguf",
    "Flour-UD-Q4_K_M.gguf",
    "Flour-UD-Q5_K_XL.gguf",
    "Flour-BF16.gguf",
    "Flour.f16.gguf",
    "mmproj-F16.gguf",
    "7B-Q4_0.gguf",
    "13B-Q4_0.gguf",
]
SPLIT = {f"Q6_K/{p.name.replace('Q4_K_M', 'Q6_K')}": p.read_bytes() for p in SPLIT_PARTS}


@pytest.fixture(autouse=True)
def published(hub):
    return hub.publish(dict.fromkeys(NAMES, MODEL) | SPLIT)


def downloaded(hub):
    return {request.name for request in hub.requests if request.method == "GET"}


@pytest.mark.parametrize(
    ("ending", "name"),
    [
        (":Q4_K_M", "Flour-Q4_K_M.gguf"),
        (":q4_k_m", "Flour-Q4_K_M.gguf"),
        (":UD-Q4_K_M", "Flour-UD-Q4_K_M.gguf"),
        (":Q5_K_XL", "Flour-UD-Q5_K_XL.gguf"),
        (":F16", "Flour.f16.gguf"),
        (":7B-Q4_0.gguf", "7B-Q4_0.gguf"),
        ("/13B-Q4_0.gguf", "13B-Q4_0.gguf"),
    ],
)
def test_only_the_named_file_is_fetched(hub, fetch, published, ending, name):
    path = fetch(REPOSITORY + ending)
    assert (path.parent.name, path.name, path.read_bytes()) == (published, name, MODEL)
    assert downloaded(hub) == {name}
    cached = hf_hub_download(REPOSITORY, name, cache_dir=fetch.cache, local_files_only=True)
    assert cached == str(path)


def test_all_parts_are_fetched_and_the_first_stands_for_them(hub, fetch):
    path = fetch(f"{REPOSITORY}:Q6_K")
    assert path.name.endswith("-00001-of-00003.gguf")
    assert {f"Q6_K/{part.name}": part.read_bytes() for part in path.parent.iterdir()} == SPLIT


@pytest.mark.parametrize(
    "name", ["flour-Q8_0.gguf", "flour.Q8_0.gguf", "flour-q8_0.gguf", "flour.q8_0.gguf"]
)
def test_a_mirror_that_lists_nothing_is_asked_for_the_usual_names(hub, fetch, name):
    hub.publish({name: MODEL, "odd.gguf": MODEL})
    hub.is_mirror = True
    assert fetch(f"{REPOSITORY}:Q8_0").name == name
    assert f"as in {REPOSITORY}:NAME.gguf" in fetch.error(f"{REPOSITORY}:Q4_0")
    assert fetch(f"{REPOSITORY}:odd.gguf").name == "odd.gguf"


def test_a_cached_file_costs_one_request_and_serves_offline(hub, fetch):
    model = f"{REPOSITORY}:Q4_K_M"
    assert "HF_HUB_OFFLINE forbids" in fetch.error(model, HF_HUB_OFFLINE=1)
    path = fetch(model)
    hub.requests.clear()
    assert fetch(model) == fetch(model, HF_HUB_OFFLINE=1) == path
    assert len(hub.requests) == 1
    hub.refusal = (503, {})
    assert fetch(model) == path
    hub.refusal = None
    newer = hub.publish({"Flour-Q4_K_M.gguf": fixture("qwen2").read_bytes()})
    assert fetch(model).parent.name == newer


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (":Q3_K", "has no GGUF file for Q3_K. It has Flour-Q4_K_M.gguf, "),
        (":Q4_0", "has several GGUF models: 7B-Q4_0.gguf, 13B-Q4_0.gguf"),
        ("", "add the quantization to the name"),
    ],
)
def test_a_name_that_fits_no_one_file(fetch, ending, message):
    assert message in fetch.error(REPOSITORY + ending)


def test_a_gated_repository(hub, fetch):
    hub.token = "secret"
    assert "is gated" in fetch.error(f"{REPOSITORY}:F16")
    assert fetch(f"{REPOSITORY}:F16", token="secret").read_bytes() == MODEL


@pytest.mark.parametrize("fault", [None, "cut", "no resume"])
def test_the_header_alone_is_enough_to_refuse_a_model(hub, fetch, tmp_path, fault):
    changes = {"general.architecture": "mamba", "general.description": "x" * 3_000_000}
    path = rewrite(fixture("llama3"), tmp_path / "a.gguf", changes)
    hub.publish({"a-Q8_0.gguf": path.read_bytes()})
    hub.faults["a-Q8_0.gguf"] = [fault, fault]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    assert "mamba is not supported" in fetch.error(f"{REPOSITORY}:Q8_0", TMPDIR=scratch)
    assert not fetch.cache.exists()
    assert not list(scratch.iterdir())


def test_local_files_and_folders(hub, fetch):
    folder = fetch.home / "models"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    first, second, _ = (shutil.copy(part, folder) for part in SPLIT_PARTS)
    assert str(fetch(second)) == str(fetch(folder)) == first
    other = shutil.copy(fixture("llama3"), folder / "a:b.BF16.gguf")
    assert "has several GGUF models" in fetch.error(folder)
    assert fetch(f"{folder}:bf16") == fetch(other) == other
    (folder / "model.safetensors").touch()
    assert fetch(folder) == folder
    for typo in ["lost.gguf", "models/lost.gguf", "models/old/lost.gguf"]:
        assert f"cannot open {typo}: No such file" in fetch.error(typo)
    assert "GGUF adapters are not supported" in fetch.error(other, parts="adapter")
    assert hub.requests == []
