"""Ranks as child processes: every layout gives the bits of one process."""

import base64
import os
import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from api_client import CHAT, COMPLETIONS, NO_SPECULATION, error_of, metric, post
from harness import ROOT, SMOLLM, TINY_LLAMA, Server, run_tokenmill
from ranks import PROMPTS, answer, answers_at_once, rank_lines

FIXTURES = ROOT / "tests/fixtures"
ANY_TOKENIZER = ("--tokenizer", TINY_LLAMA)
MODELS = {
    "smollm2": (SMOLLM, "--quantization", "int8", "--max-model-len", 256),
    "qwen3-moe": (FIXTURES / "models/tiny-qwen3-moe", *ANY_TOKENIZER),
    "deepseek-v3": (FIXTURES / "models/tiny-deepseek-v3", *ANY_TOKENIZER),
}
LAYOUTS = ["-tp 2", "-tp 4", "-pp 2", "-tp 2 -pp 2", "-tp 2 -ep"]
EVERY_WAY = ("-tp", 2, "-pp", 2, "--enable-expert-parallel")


@pytest.fixture(scope="module", params=MODELS)
def whole(request):
    """A model's arguments, and its answers in one process."""
    with Server(*MODELS[request.param], *NO_SPECULATION) as server:
        return MODELS[request.param], [answer(server, prompt) for prompt in PROMPTS]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_answers_as_one_process_does_alone_and_in_a_batch(start_server, whole, layout):
    model, answers = whole
    small_steps = ("--max-num-batched-tokens", 24, "--enforce-eager")
    server = start_server(*model, *layout.split(), *small_steps)
    assert answers_at_once(server) == answers
    assert [answer(server, prompt) for prompt in PROMPTS] == answers
    assert metric(server, "prefix_cache_hits_total") > 0
    assert server.stop() == 0


def test_uneven_heads_are_dealt_and_each_rank_holds_only_its_share(start_server):
    def weights_and_heads(*layout):
        server = start_server(SMOLLM, "--load-format", "dummy", *layout)
        lines = rank_lines(server).values()
        found = [re.search(r"(\d+) heads, ([\d.]+) MiB", line).groups() for line in lines]
        return [float(size) for _, size in found], [int(heads) for heads, _ in found]

    whole_mib = 134.5e6 * 2 / 2**20
    sizes, heads = weights_and_heads("-tp", 2)
    assert heads == [3, 6]
    assert sum(sizes) == pytest.approx(whole_mib, rel=0.01)
    assert max(sizes) < 0.6 * whole_mib
    assert weights_and_heads("-tp", 4)[1] == [3, 3, 1, 2]
    assert max(weights_and_heads("-pp", 2)[0]) < 0.6 * whole_mib


@pytest.mark.parametrize("drafter", [{"method": "ngram"}, {"model": TINY_LLAMA}])
def test_drafts_adapters_and_preemption_change_nothing(start_server, drafter):
    adapter = ("--enable-lora", "--lora-modules", f"tuned={FIXTURES}/adapters/llama-all")
    long_replies = {"max_tokens": 40, "temperature": 0}

    def ask(server):
        return [
            answers_at_once(server, **long_replies, **name) for name in ({}, {"model": "tuned"})
        ]

    alone = ask(start_server(TINY_LLAMA, *adapter, *NO_SPECULATION))
    assert alone[0] != alone[1]
    settings = drafter | {"num_speculative_tokens": 3, "adaptive": "false"}
    drafts = [f"--speculative-config.{key}={value}" for key, value in settings.items()]
    tight = ("--max-model-len", 128, "--num-gpu-blocks-override", 9)
    server = start_server(TINY_LLAMA, *EVERY_WAY, *adapter, *drafts, *tight)
    assert ask(server) == alone
    assert metric(server, "spec_decode_num_accepted_tokens_total") > 0


def test_an_adapter_that_only_a_later_stage_refuses_is_loaded_nowhere(start_server, tmp_path):
    good = FIXTURES / "adapters/llama-values"
    broken = shutil.copytree(good, tmp_path / "broken")
    tensors = load_file(good / "adapter_model.safetensors")
    tensors["base_model.model.model.layers.1.extra.lora_A.weight"] = np.zeros((2, 2), np.float32)
    save_file(tensors, broken / "adapter_model.safetensors")
    server = start_server(
        TINY_LLAMA, *EVERY_WAY, "--enable-lora", env={"VLLM_ALLOW_RUNTIME_LORA_UPDATING": 1}
    )

    def load(folder):
        return server.http.post(
            "/v1/load_lora_adapter", json={"lora_name": "a", "lora_path": str(folder)}
        )

    assert re.search("rank 2: .*layers.1.extra", error_of(load(broken))["message"])
    assert load(good).status_code == 200
    assert answer(server, PROMPTS[1], model="a") != answer(server, PROMPTS[1])


def test_images_embeddings_and_beams_are_those_of_one_process(start_server):
    image = base64.b64encode((FIXTURES / "vision/wide.png").read_bytes()).decode()
    content = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}]
    look = {"messages": [{"role": "user", "content": content}], "logprobs": True, "seed": 1}
    beams = {"prompt": PROMPTS[2], "use_beam_search": True, "n": 3, "logprobs": 1}
    for model, path, body, key in [
        ([FIXTURES / "vision/tiny-qwen2.5-vl"], CHAT, look | {"max_tokens": 5}, "choices"),
        (
            [FIXTURES / "pooling/qwen3-last-token", *ANY_TOKENIZER],
            "/v1/embeddings",
            {"input": PROMPTS},
            "data",
        ),
        ([TINY_LLAMA], COMPLETIONS, beams, "choices"),
    ]:
        alone, split = (
            post(start_server(*model, *layout), path, **body) for layout in ((), EVERY_WAY)
        )
        assert split[key] == alone[key]


def test_compile_packs_each_rank_s_shard_for_the_next_start(start_server, tmp_path, expected):
    flags = (TINY_LLAMA, "-tp", 2, "--weight-cache-dir", tmp_path)
    assert run_tokenmill("compile", *flags).returncode == 0
    server = start_server(*flags, "--log-level", "debug")
    assert answers_at_once(server) == expected
    assert server.log.count("Mapped packed weights") == 2


def test_ranks_get_cores_of_their_own_or_else_a_warning(start_server):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    server = start_server(TINY_LLAMA, "-tp", 2, wrapper=("taskset", "-c", ",".join(map(str, cpus))))
    if len(cpus) == 2:
        assert sorted(int(line.split()[-1]) for line in rank_lines(server).values()) == cpus
        assert "wait by sleeping" not in server.log
    crowded = start_server(TINY_LLAMA, "-tp", 2, wrapper=("taskset", "-c", cpus[0]))
    assert all(line.endswith("1 thread") for line in rank_lines(crowded).values())
    assert "2 ranks have 2 threads, but only 1 can run at once" in crowded.log


def test_a_host_s_ranks_share_one_kv_budget(start_server):
    def tokens(*layout):
        server = start_server(TINY_LLAMA, "--kv-cache-memory-bytes", "32M", *layout)
        return int(re.search(r"KV cache: \w+, (\d+) tokens", server.log)[1])

    # Pages are padded, and with four ranks each key head is held twice.
    assert 0.7 * tokens() < tokens("-tp", 2) <= tokens()
    assert tokens("-tp", 4) == pytest.approx(tokens("-tp", 2) / 2, rel=0.01)


@pytest.mark.parametrize(
    ("model", "flags", "reason"),
    [
        (
            "models/tiny-llama",
            "-tp 5",
            "--tensor-parallel-size 5 is more than the model's 4 attention heads",
        ),
        (
            "models/tiny-llama",
            "-pp 3",
            "--pipeline-parallel-size 3 is more than the model's 2 layers",
        ),
        ("published/Qwen2.5-72B", "-tp 65", "64 attention heads"),
        ("published/Qwen3-30B-A3B", '-tp 16 -ep --hf-overrides {"num_experts":8}', "8 experts"),
        ("pooling/bert-classifier", "-tp 2", "is an encoder, which runs in one process"),
        ("models/tiny-llama", "-tp 2 --nnodes 3", "needs a rank for each host"),
        ("models/tiny-llama", "-tp 2 --nnodes 2 --node-rank 2", "needs --nnodes of at least 3"),
        ("models/tiny-llama", "-tp 4 --ranks-per-host 3,2", "add up to the 4 ranks"),
        ("models/tiny-llama", "-pp 2 --distributed-init-method env://", "must be tcp://HOST:PORT"),
        ("models/tiny-llama", "-tp 2 --distributed-executor-backend uni", "use mp or ray"),
        ("models/tiny-llama", "-tp 2 --nnodes 2 --distributed-executor-backend ray", "Ray chooses"),
        ("models/tiny-llama", "--headless", "needs a --node-rank above 0"),
    ],
)
def test_an_impossible_split_is_refused_with_the_reason(model, flags, reason):
    result = run_tokenmill(
        "serve", FIXTURES / model, *flags.split(), "--host", "127.0.0.1", "--port", 0
    )
    assert result.returncode == 1
    assert reason in result.stderr
