"""Serving adapters: naming, listing, mixing, and loading them while the server runs."""

import http.client
import json
import select
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors
from safetensors.numpy import save_file

from api_client import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    complete,
    error_of,
    metric,
    metric_samples,
    openai_client,
    post,
    send_without_reading,
    stream,
    wait_for_metric,
)
from harness import TINY_LLAMA, Server, run_tokenmill, wait_until

LOAD, UNLOAD = "/v1/load_lora_adapter", "/v1/unload_lora_adapter"
AT_RUN_TIME = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": 1, "HF_HUB_OFFLINE": 1}
TARGETS = ["q_proj", "v_proj", "up_proj", "down_proj"]
RANK, ALPHA = 4, 8
PROMPT = list(range(100, 140))


def base_weights():
    """As float32, since NumPy has no bfloat16."""
    tensors = safetensors.deserialize((TINY_LLAMA / "model.safetensors").read_bytes())
    return {
        name: (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(tensor["shape"])
        for name, tensor in tensors
    }


def write_adapter(folder, seed):
    """Writes a random adapter as PEFT does, and returns the base's weights with it merged in."""
    rng = np.random.default_rng(seed)
    merged, tensors = base_weights(), {}
    for name, weight in sorted(merged.items()):
        module = name.removesuffix(".weight")
        if module.rpartition(".")[2] in TARGETS:
            down = np.float32(rng.normal(0, 0.15, (RANK, weight.shape[1])))
            up = np.float32(rng.normal(0, 0.15, (weight.shape[0], RANK)))
            tensors[f"base_model.model.{module}.lora_A.weight"] = down
            tensors[f"base_model.model.{module}.lora_B.weight"] = up
            merged[name] = weight + ALPHA / RANK * up @ down
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "target_modules": TARGETS}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return merged


@pytest.fixture(scope="module")
def adapters(tmp_path_factory):
    root = tmp_path_factory.mktemp("adapters")
    for seed, name in enumerate(["owl", "fox"]):
        write_adapter(root / name, seed)
    return root


@pytest.fixture(scope="module")
def server(adapters):
    fox = json.dumps({"name": "team/fox", "path": str(adapters / "fox"), "base_model_name": "old"})
    modules = ("--enable-lora", "--lora-modules", f"owl={adapters / 'owl'}", fox)
    with Server(TINY_LLAMA, "--served-model-name", "tiny", *modules, env=AT_RUN_TIME) as server:
        yield server


def answer(server, model):
    return complete(server, PROMPT, model=model, max_tokens=20, ignore_eos=True, logprobs=0)


def prompt_logprobs(server, model=None):
    choice = complete(server, PROMPT, model=model, max_tokens=0, echo=True, logprobs=0)
    return np.array(choice["logprobs"]["token_logprobs"][1:])


def load(server, name, path, **fields):
    return server.http.post(LOAD, json={"lora_name": name, "lora_path": str(path)} | fields)


def listed(server):
    return [card["id"] for card in server.http.get("/v1/models").json()["data"]]


def test_an_adapter_answers_as_the_model_with_it_merged_in(start_server, tmp_path):
    def serve(name, weights, *flags):
        """In float32 throughout, so that rounding hides nothing."""
        folder = shutil.copytree(TINY_LLAMA, tmp_path / name)
        save_file(weights, folder / "model.safetensors")
        return start_server(folder, "--dtype", "float32", *flags)

    expected = prompt_logprobs(serve("merged", write_adapter(tmp_path / "owl", seed=0)))
    server = serve("base", base_weights(), "--enable-lora", "--lora-modules", f"owl={tmp_path}/owl")
    assert np.abs(prompt_logprobs(server, "owl") - expected).max() < 1e-3
    assert np.abs(prompt_logprobs(server) - expected).max() > 1


def test_adapters_are_listed_and_name_their_replies(server, adapters):
    with openai_client(server) as client:
        assert [(card.id, card.root, card.parent) for card in client.models.list()] == [
            ("tiny", str(TINY_LLAMA), None),
            ("owl", str(adapters / "owl"), "tiny"),
            ("team/fox", str(adapters / "fox"), "old"),
        ]
        assert client.models.retrieve("team/fox").parent == "old"
        reply = client.chat.completions.create(model="owl", messages=HELLO, max_tokens=2)
    assert reply.model == "owl"
    chunks = stream(server, CHAT, model="team/fox", messages=HELLO, max_tokens=2)
    assert {chunk["model"] for chunk in chunks} == {"team/fox"}


@pytest.mark.parametrize("quantization", ["none", "int8", "mxfp6"])
def test_a_mixed_batch_changes_no_reply(start_server, adapters, quantization):
    modules = [f"{name}={adapters / name}" for name in ["owl", "fox"]]
    server = start_server(
        TINY_LLAMA, "-q", quantization, "--enable-lora", "--lora-modules", *modules
    )
    models = [None, "owl", "fox"]
    alone = [answer(server, model) for model in models]
    assert len({choice["text"] for choice in alone}) == 3
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(answer, [server] * 12, models * 4)) == alone * 4


def test_an_adapter_reloaded_under_its_name_finds_nothing_in_the_cache(server, tmp_path):
    def cached_tokens():
        usage = post(server, COMPLETIONS, model="new", prompt=PROMPT, max_tokens=1)["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    def unload():
        return server.http.post(UNLOAD, json={"lora_name": "new"})

    write_adapter(tmp_path, seed=0)
    assert load(server, "new", tmp_path).text == "Success: LoRA adapter 'new' added successfully."
    assert [cached_tokens(), cached_tokens()] == [0, 32]
    assert "new" in listed(server)
    assert unload().text == "Success: LoRA adapter 'new' removed successfully."
    assert "new" not in listed(server)
    assert error_of(server.http.post(COMPLETIONS, json={"model": "new", "prompt": "a"}), 404)
    assert error_of(unload(), 404)

    for seed, twin, replaces in [(1, "team/fox", False), (0, "owl", True)]:
        write_adapter(tmp_path, seed)
        assert load(server, "new", tmp_path, load_inplace=replaces).status_code == 200
        assert cached_tokens() == 0
        assert answer(server, "new") == answer(server, twin)
    assert unload().status_code == 200


def test_a_bad_load_names_its_cause_and_changes_nothing(server, adapters, tmp_path):
    cut = shutil.copytree(adapters / "fox", tmp_path / "cut")
    (cut / "adapter_model.safetensors").write_bytes(b"\x10" * 20)
    before = listed(server), answer(server, "owl")
    for name, path, fields, field, cause in [
        ("owl", adapters / "fox", {}, "lora_name", "already been loaded"),
        ("tiny", adapters / "fox", {}, "lora_name", "own name"),
        ("a,b", adapters / "fox", {}, "lora_name", "comma"),
        ("a\nb", adapters / "fox", {}, "lora_name", "printable"),
        ("new", "", {}, "lora_path", "empty"),
        ("new", tmp_path / "missing", {}, "lora_path", "missing"),
        ("new", TINY_LLAMA, {}, "lora_path", "adapter_config.json"),
        ("owl", cut, {"load_inplace": True}, "lora_path", "adapter_model.safetensors"),
    ]:
        error = error_of(load(server, name, path, **fields))
        assert error["param"] == field
        assert cause in error["message"]
    assert (listed(server), answer(server, "owl")) == before


def test_an_unload_waits_for_its_requests_and_metrics_name_them(adapters):
    def in_use():
        (info,) = (one for one in metric_samples(server) if one.name == "vllm:lora_requests_info")
        assert info.value == pytest.approx(time.time(), abs=600)
        return info.labels

    modules = ("--enable-lora", "--lora-modules", *(f"{n}={adapters / n}" for n in ["owl", "fox"]))
    flags = ("--max-num-seqs", 1, "--max-loras", 2, "--max-model-len", 400_000)
    env = AT_RUN_TIME | {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}
    with Server(TINY_LLAMA, *flags, *modules, env=env) as server:
        body = {"prompt": "a", **ENDLESS}
        with send_without_reading(server, COMPLETIONS, model="owl", **body):
            wait_for_metric(server, "num_requests_running", 1)
            with send_without_reading(server, COMPLETIONS, model="fox", **body):
                wait_until(lambda: in_use()["waiting_lora_adapters"], "the second request")
                assert in_use() == {
                    "max_lora": "2",
                    "running_lora_adapters": "owl",
                    "waiting_lora_adapters": "fox",
                }
            unloading = send_without_reading(server, UNLOAD, lora_name="owl")
            wait_until(lambda: "owl" not in listed(server), "the unload to begin")
            later = metric(server, "generation_tokens_total") + 10
            wait_until(lambda: metric(server, "generation_tokens_total") > later, "more tokens")
            assert select.select([unloading], [], [], 0)[0] == []
        with unloading, http.client.HTTPResponse(unloading) as response:
            response.begin()
            assert response.status == 200


def test_names_stay_text_in_the_labels_of_metrics(start_server, adapters):
    model, adapter = 'tiny",le="1\\', 'owl"} 7 \\n红\\'
    flags = ("--enable-lora", "--served-model-name", model, "--max-model-len", 400_000)
    env = AT_RUN_TIME | {"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}
    server = start_server(TINY_LLAMA, *flags, env=env)
    assert load(server, adapter, adapters / "owl").status_code == 200
    with send_without_reading(server, COMPLETIONS, model=adapter, prompt="a", **ENDLESS):
        wait_for_metric(server, "num_requests_running", 1, model_name=model)
        assert metric(server, "lora_requests_info", running_lora_adapters=adapter) > 0


def test_loading_needs_both_permissions(tiny_server, start_server, adapters):
    assert error_of(load(tiny_server, "owl", adapters / "owl"), 404)
    server = start_server(TINY_LLAMA, env=AT_RUN_TIME)
    assert "--enable-lora" in error_of(load(server, "owl", adapters / "owl"))["message"]


def test_an_adapter_that_cannot_load_stops_the_start(adapters):
    flags = ["--enable-lora", "--max-lora-rank", 2, "--lora-modules", f"owl={adapters / 'owl'}"]
    result = run_tokenmill("serve", TINY_LLAMA, "--host", "127.0.0.1", "--port", 0, *flags)
    assert result.returncode == 1
    assert "'owl'" in result.stderr
    assert "--max-lora-rank 2" in result.stderr
