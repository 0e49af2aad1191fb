"""Which files are fetched, from which commit, into which cache, and what is said if that fails."""

import json
import os
import subprocess
import sys

import pytest
from huggingface_hub import scan_cache_dir, try_to_load_from_cache

from mock_hub import FILES, REPOSITORY, WEIGHTS, contents

INDEX = "model.safetensors.index.json"


def without(*names):
    return {name: content for name, content in FILES.items() if name not in names}


def sharded(*shards):
    index = {"weight_map": {f"tensor{i}": shard for i, shard in enumerate(shards)}}
    return without(WEIGHTS) | {INDEX: json.dumps(index).encode()}


def run_real_client(hub, fetch, statement):
    variables = {"HF_HOME": str(fetch.cache.parent), "HF_HUB_DISABLE_TELEMETRY": "1"}
    subprocess.run(
        [sys.executable, "-c", f"from huggingface_hub import *; {statement}"],
        env=variables | {"HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_XET": "1"},
        check=True,
    )


@pytest.mark.parametrize("is_mirror", [False, True])
def test_fetches_what_a_model_needs_and_then_asks_once(hub, fetch, is_mirror):
    hub.is_mirror = is_mirror
    commit = hub.publish(FILES | {"pytorch_model.bin": b"old", "README.md": b"words"})
    folder = fetch()
    assert folder == fetch.cache / "models--mill--flour/snapshots" / commit
    assert contents(folder) == FILES
    hub.requests.clear()
    assert fetch() == folder
    assert [(request.method, request.name) for request in hub.requests] == [("HEAD", "config.json")]


def test_small_files_come_without_the_weights(fetch):
    assert contents(fetch(parts="config")).keys() == {"config.json", "generation_config.json"}
    assert contents(fetch(parts="config tokenizer")) == without(WEIGHTS)


@pytest.mark.parametrize("is_mirror", [False, True])
def test_a_repository_with_only_a_tokenizer(hub, fetch, is_mirror):
    hub.is_mirror = is_mirror
    files = without(WEIGHTS, "config.json", "generation_config.json")
    hub.publish(files)
    assert contents(fetch(parts="tokenizer")) == files
    assert contents(fetch(parts="tokenizer", HF_HUB_OFFLINE=1)) == files


def test_shards_are_found_through_their_index(hub, fetch):
    shards = {"a.safetensors": b"one", "more/b #1.safetensors": b"two"}
    files = sharded(*shards, "a.safetensors") | shards
    hub.publish(files | {"consolidated.safetensors": b"a copy"})
    assert contents(fetch()) == files
    hub.requests.clear()
    fetch()
    assert len(hub.requests) == 1


TORCH_SHARDS = {"pytorch_model.bin.index.json": b'{"weight_map": {"t": "a.bin"}}', "a.bin": b"one"}
MODULES = [
    {"path": "", "type": "sentence_transformers.models.Transformer"},
    {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    {"path": "2_Dense", "type": "sentence_transformers.models.Dense"},
    {"path": "3_Normalize", "type": "sentence_transformers.models.Normalize"},
    {"path": "../out", "type": "sentence_transformers.models.Dense"},
    7,
]
SENTENCE_FILES = {
    "modules.json": json.dumps(MODULES).encode(),
    "sentence_bert_config.json": b"{}",
    "1_Pooling/config.json": b"{}",
    "2_Dense/config.json": b"{}",
    "2_Dense/pytorch_model.bin": b"dense",
}


@pytest.mark.parametrize(
    "files",
    [
        without(WEIGHTS) | {"pytorch_model.bin": b"old"},
        without(WEIGHTS) | TORCH_SHARDS,
        without("tokenizer.json") | {"tokenizer.model": b"pieces", "added_tokens.json": b"{}"},
        FILES | {"preprocessor_config.json": b"{}", "processor_config.json": b"{}"},
        FILES | SENTENCE_FILES,
    ],
    ids=["torch", "torch shards", "sentencepiece", "images", "sentence-transformers"],
)
def test_other_kinds_of_model_are_fetched_whole_and_once(hub, fetch, files):
    hub.publish(files | {"modeling_flour.py": b"code", "onnx/model.onnx": b"a copy"})
    assert contents(fetch()) == files
    hub.requests.clear()
    fetch()
    assert len(hub.requests) == 1
    assert contents(fetch(HF_HUB_OFFLINE=1)) == files


def test_an_embedding_models_length_limit_comes_with_its_config(hub, fetch):
    hub.publish(FILES | SENTENCE_FILES | {"tokenizer_config.json": b"{}"})
    assert "tokenizer_config.json" in contents(fetch(parts="config"))


@pytest.mark.parametrize("is_mirror", [False, True])
@pytest.mark.parametrize("weights", ["adapter_model.safetensors", "adapter_model.bin"])
def test_an_adapter(hub, fetch, weights, is_mirror):
    hub.is_mirror = is_mirror
    assert "has no adapter_model.safetensors" in fetch.error(parts="adapter")
    files = {"adapter_config.json": b"{}", weights: b"low rank"}
    hub.publish(files)
    assert contents(fetch(parts="adapter")) == files
    assert contents(fetch(parts="adapter", HF_HUB_OFFLINE=1)) == files


@pytest.mark.parametrize("shard", ["../out.safetensors", "a/../../out", "{home}/out", "", None])
def test_an_index_cannot_point_outside_the_folder(hub, fetch, shard):
    hub.publish(sharded(shard.format(home=fetch.home) if shard else shard))
    assert "not a file within the model's folder" in fetch.error()


def test_a_renamed_repository(fetch):
    assert contents(fetch("mill/renamed")) == FILES


def test_revisions(hub, fetch):
    changed = FILES | {"config.json": b"{}"}
    commit = hub.publish(changed, ref="refs/pr/7")
    assert contents(fetch()) == FILES
    assert contents(fetch(revision="refs/pr/7")) == changed
    assert contents(fetch(revision="refs/pr/7", HF_HUB_OFFLINE=1)) == changed
    assert hub.transfers(WEIGHTS) == [0]
    hub.requests.clear()
    assert contents(fetch(revision=commit)) == changed
    assert hub.requests == []


def test_an_update_takes_over_only_once_it_is_whole(hub, fetch):
    old = fetch()
    hub.publish(FILES | {WEIGHTS: b"new"})
    hub.faults[WEIGHTS] = [400]
    fetch.error()
    assert fetch(HF_HUB_OFFLINE=1) == old
    assert contents(fetch())[WEIGHTS] == b"new"
    assert contents(fetch(HF_HUB_OFFLINE=1))[WEIGHTS] == b"new"


def test_the_real_client_reuses_our_cache(hub, fetch):
    folder = fetch()
    hub.requests.clear()
    run_real_client(hub, fetch, f"snapshot_download('{REPOSITORY}')")
    assert [request for request in hub.requests if request.method == "GET"] == []
    assert try_to_load_from_cache(REPOSITORY, WEIGHTS, fetch.cache) == str(folder / WEIGHTS)
    assert try_to_load_from_cache(REPOSITORY, "chat_template.json", fetch.cache) is not None
    report = scan_cache_dir(fetch.cache)
    assert report.warnings == []
    assert [repository.size_on_disk for repository in report.repos] == [
        sum(map(len, FILES.values()))
    ]


def test_we_reuse_the_real_clients_cache(hub, fetch):
    run_real_client(hub, fetch, f"snapshot_download('{REPOSITORY}')")
    hub.requests.clear()
    assert contents(fetch(HF_HUB_OFFLINE="true")) == FILES
    assert hub.requests == []

    hub.is_hanging = True
    assert contents(fetch(revision=hub.refs["main"], HF_HUB_ETAG_TIMEOUT=10**9)) == FILES
    assert len(hub.requests) == 1

    hub.is_hanging = False
    assert contents(fetch()) == FILES
    assert {request.method for request in hub.requests} == {"HEAD"}


@pytest.mark.parametrize("trouble", ["down", "hanging", "failing", "gated"])
def test_a_cached_model_starts_after_one_try_at_the_hub(hub, fetch, trouble):
    folder = fetch()
    hub.requests.clear()
    hub.is_hanging = trouble == "hanging"
    hub.refusal = (503, {"Retry-After": 60}) if trouble == "failing" else None
    hub.token = "new" if trouble == "gated" else None
    if trouble == "down":
        hub.close()
    assert fetch(HF_HUB_ETAG_TIMEOUT=10**9) == folder
    assert "Using the cached mill/flour" in fetch.log
    assert len(hub.requests) <= 1


def test_a_deleted_blob_is_fetched_again(fetch):
    (fetch() / WEIGHTS).resolve().unlink()
    assert contents(fetch()) == FILES


def test_where_the_cache_is(fetch):
    settings = {}
    for name, value, expected in [
        ("XDG_CACHE_HOME", fetch.home / "xdg", "xdg/huggingface/hub"),
        ("HF_HOME", "~/home", "home/hub"),
        ("HUGGINGFACE_HUB_CACHE", "old", "old"),
        ("HF_HUB_CACHE", fetch.home / "new", "new"),
        ("download_dir", "flag", "flag"),
    ]:
        settings[name] = value
        assert fetch(parts="config", **settings).parents[2] == fetch.home / expected


def test_a_local_folder_wins_and_needs_no_hub(hub, fetch):
    (fetch.home / REPOSITORY).mkdir(parents=True)
    assert str(fetch(REPOSITORY)) == REPOSITORY
    assert fetch(f"~/{REPOSITORY}") == fetch.home / REPOSITORY
    assert hub.requests == []


@pytest.mark.parametrize("path", ["./flour", "../flour", "~/flour", "a/b/c", "my model", "a/", ""])
def test_a_path_that_does_not_exist(hub, fetch, path):
    assert f"cannot open the folder '{path}'" in fetch.error(path)
    assert hub.requests == []


def test_a_file_is_not_a_model(fetch):
    (fetch.home / WEIGHTS).touch()
    assert f"{WEIGHTS} is a file, but not GGUF" in fetch.error(WEIGHTS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "mill/typo"}, "mill/typo is neither a local folder nor a model on http"),
        ({"revision": "v9"}, "has no branch, tag or commit named 'v9'"),
        ({"revision": "f" * 40}, "has no branch, tag or commit named 'fff"),
        ({"revision": "../../x"}, "not a valid revision"),
        ({"HF_HUB_OFFLINE": "1"}, "HF_HUB_OFFLINE forbids downloads"),
        ({"HF_ENDPOINT": "mirror"}, "HF_ENDPOINT must start with https://"),
        ({"HF_HUB_DOWNLOAD_TIMEOUT": "long"}, "HF_HUB_DOWNLOAD_TIMEOUT must be a number"),
        ({"download_dir": os.devnull}, "cannot write /dev/null/models--mill--flour"),
    ],
)
def test_each_failure_names_its_cause(fetch, settings, message):
    assert message in fetch.error(**settings)


def test_a_missing_model_on_a_mirror_leaves_nothing_behind(hub, fetch):
    hub.is_mirror = True
    assert "mill/typo is neither a local folder nor a model" in fetch.error("mill/typo")
    assert not fetch.cache.exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (without("config.json"), "has no config.json"),
        (without("tokenizer.json"), "has no tokenizer.json"),
        (without(WEIGHTS), "Nor has it a pytorch_model.bin"),
        (sharded("lost.safetensors"), "has no lost.safetensors"),
    ],
)
def test_a_missing_file(hub, fetch, files, message):
    hub.publish(files)
    assert message in fetch.error()


def test_offline_with_part_of_a_model(fetch):
    fetch(parts="config tokenizer")
    assert "model.safetensors of mill/flour is not in the cache" in fetch.error(HF_HUB_OFFLINE=1)


def test_a_gated_model(hub, fetch):
    hub.token = "right"
    assert "mill/flour is gated" in fetch.error()
    assert "set HF_TOKEN" in fetch.log
    assert "account with access" in fetch.error(HF_TOKEN="wrong")
    hub.refusal = (401, {"X-Error-Message": "Invalid credentials in Authorization header"})
    assert "rejects the token" in fetch.error(HF_TOKEN="expired")


def test_where_the_token_comes_from(hub, fetch):
    def sent(**settings):
        fetch(parts="", **settings)
        return hub.requests[-1].authorization

    assert sent() is None
    fetch.cache.mkdir(parents=True)
    (fetch.cache.parent / "token").write_text("saved\r\n", encoding="utf-8-sig")
    (fetch.home / "elsewhere").write_text("moved\n")
    assert sent() == "Bearer saved"
    assert sent(HF_TOKEN_PATH="~/elsewhere") == "Bearer moved"
    assert sent(HF_TOKEN="variable") == "Bearer variable"
    assert sent(HF_TOKEN="variable", token="flag") == "Bearer flag"
    assert sent(HF_HUB_DISABLE_IMPLICIT_TOKEN=1) is None


def test_the_token_stays_with_the_hub(hub, fetch):
    hub.token = "secret"
    assert contents(fetch(HF_TOKEN="secret")) == FILES
    stored = [request for request in hub.requests if request.on_storage and request.name == WEIGHTS]
    assert [request.authorization for request in stored] == [None]
    assert "secret" not in fetch.log
