"""Command lines that people use with vLLM start a server that answers."""

import re
import shlex

import pytest

from harness import ROOT, TINY_LLAMA, run_tokenmill

CHAT = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4, "ignore_eos": True}
PLUGIN_DATA = '{"ascend_turbo_graph_config": {"enabled": true}, "x": {"enable": true}}'
OTHER_HARDWARE = """
    ASCEND_RT_VISIBLE_DEVICES=0,1,2,3 CPU_AFFINITY_CONF=1 CUDA_VISIBLE_DEVICES=0
    DISABLE_QWEN_DP_PROJ=1 ENABLE_PHASE_AWARE_QKVO_QUANT=0 ENABLE_QWEN_HYPERDRIVE_OPT=1
    ENABLE_QWEN_MICROBATCH=1 HCCL_OP_EXPANSION_MODE=AIV HCCL_SOCKET_IFNAME=lo
    INFER_MODE=PTA PYTORCH_NPU_ALLOC_CONF=expandable_segments:True QAIC_VISIBLE_DEVICES=0
    RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES=1 TP_SOCKET_IFNAME=lo USE_ACLGRAPH=0
    VLLM_ASCEND_LAZY_INIT=0 VLLM_PLUGINS=ascend_vllm VLLM_PORT=tcp://127.0.0.1:8000
    VLLM_QAIC_NUM_CORES=16 VLLM_USE_V1=1 VLLM_VERSION=0.9.0 VLLM_WORKER_MULTIPROC_METHOD=spawn
"""


def chat(server, **headers):
    response = server.http.post("/v1/chat/completions", json=CHAT, headers=headers)
    assert response.status_code == 200, response.text
    assert response.json()["usage"]["completion_tokens"] == 4
    return response.json()


def prompt_logprobs(server):
    body = {"prompt": list(range(20, 320)), "max_tokens": 0, "echo": True, "logprobs": 0}
    choice = server.http.post("/v1/completions", json=body).json()["choices"][0]
    return choice["logprobs"]["token_logprobs"][1:]


def mean_difference(left, right):
    return sum(abs(a - b) for a, b in zip(left, right, strict=True)) / len(left)


@pytest.mark.parametrize(
    ("line", "length"),
    [
        (
            "--model {} --max-model-len 256 --max-num-seq 16 --max-seq-len-to-capture 128"
            " --quantization mxfp6 --kv-cache-dtype mxint8",
            256,
        ),
        (
            "serve {} --max-num-seqs 8 --max-model-len 2048 --quantization mxfp6"
            " --kv-cache-dtype mxint8",
            2048,
        ),
        (
            "--model {} --max-num-seqs=256 --max-model-len=4096 --max-num-batched-tokens=4096"
            " --tensor-parallel-size=1 --block-size=128 --gpu-memory-utilization=0.95"
            " --trust-remote-code --no-enable-prefix-caching --additional-config={}",
            4096,
        ),
        (
            "serve --model {} --pipeline-parallel-size 1 --distributed-executor-backend mp"
            " --disable-async-output-proc --speculative-config None --enforce-eager -q int8",
            16384,
        ),
        (
            "--model={} --max-model-len=10000 --enable-eager --enable-expert-parallel"
            " --limit-mm-per-prompt.image 2",
            10000,
        ),
        (
            "serve {} --max-model-len 8K --max-num-seqs 512 --gpu-memory-utilization 0.9"
            " --dtype bfloat16 --block-size 256 --enable-prefix-caching",
            8192,
        ),
    ],
)
def test_published_command_lines(start_server, copy_model, line, length):
    model = copy_model(max_position_embeddings=16384)
    arguments = shlex.split(line.format(shlex.quote(str(model)), shlex.quote(PLUGIN_DATA)))
    server = start_server(*arguments, command=())
    assert chat(server)["model"] == str(model)
    assert server.http.get("/v1/models").json()["data"][0]["max_model_len"] == length
    assert server.stop() == 0


@pytest.mark.parametrize(
    ("dtype", "kv_format"),
    [
        ("auto", "b?float16"),
        ("half", "float16"),
        ("float16", "float16"),
        ("bfloat16", "bfloat16"),
        ("float", "float32"),
        ("float32", "float32"),
    ],
)
def test_every_dtype(start_server, tiny_server, dtype, kv_format):
    server = start_server(TINY_LLAMA, "--dtype", dtype)
    assert mean_difference(prompt_logprobs(server), prompt_logprobs(tiny_server)) < 0.05
    assert re.search(rf"KV cache: {kv_format},", server.log)


@pytest.mark.parametrize("size", [1, 8, 16, 24, 32, 64, 128, 256])
def test_block_size_never_changes_results(start_server, tiny_server, size):
    server = start_server(TINY_LLAMA, "--block-size", size)
    assert prompt_logprobs(server) == prompt_logprobs(tiny_server)


def test_rope_flags_match_an_edited_config(start_server, tiny_server, copy_model):
    rope = {"rope_type": "linear", "factor": 2.0, "rope_theta": 500.0}
    edited = prompt_logprobs(start_server(copy_model(rope_parameters=rope)))
    flags = ["--rope-theta", 500, "--rope-scaling", '{"rope_type": "linear", "factor": 2}']
    assert prompt_logprobs(start_server(TINY_LLAMA, *flags)) == edited
    assert edited != prompt_logprobs(tiny_server)


def test_the_log_names_what_is_ignored_and_no_secret(start_server):
    server = start_server(
        TINY_LLAMA,
        *shlex.split("--swap-space 4 --uvicorn-log-level info --kv-cache-dtype fp8"),
        *shlex.split("--hf-token hunter1 --enable-log-requests"),
        env={"VLLM_API_KEY": "hunter2", "VLLM_USE_V1": 1, "VLLM_LOGGING_LEVEL": "DEBUG"},
    )
    assert server.http.get("/v1/models").status_code == 401
    chat(server, Authorization="Bearer hunter2")
    server.stop()
    for name in ["--swap-space", "--uvicorn-log-level", "VLLM_USE_V1"]:
        assert server.log.count(f"Ignoring {name}: no meaning here") == 1
    assert "fp8 selects mxint8" in server.log
    assert "KV cache: mxint8" in server.log
    assert "hunter" not in server.log


def test_variables_for_other_hardware_change_nothing(start_server, tiny_server):
    variables = dict(entry.split("=") for entry in OTHER_HARDWARE.split())
    server = start_server(TINY_LLAMA, env=variables)
    assert prompt_logprobs(server) == prompt_logprobs(tiny_server)
    server.stop()
    ignored = ", ".join(re.findall(r"Ignoring (.*): no meaning", server.log))
    assert set(ignored.split(", ")) == set(variables)


def test_logged_prompts_are_cut_to_max_log_len(start_server):
    flags = ["--enable-log-requests", "--max-log-len", 4]
    server = start_server(TINY_LLAMA, *flags, env={"VLLM_LOGGING_LEVEL": "DEBUG"})
    server.http.post("/v1/completions", json={"prompt": "Café au lait", "max_tokens": 1})
    server.wait_for_log("has the prompt: Café\n")


def test_logging_level_silences_the_start(start_server):
    server = start_server(TINY_LLAMA, env={"VLLM_LOGGING_LEVEL": "WARNING"})
    assert server.stop() == 0
    assert server.log == ""


def test_config_file(start_server, tmp_path):
    config = tmp_path / "options.yaml"
    config.write_text(
        f"model: {TINY_LLAMA}\r\nserved-model-name: [a, b]\r\nmax-model-len: 64\r\n", "utf-16"
    )
    server = start_server("--config", config, "--max-model-len", 128)
    models = server.http.get("/v1/models").json()["data"]
    assert [(model["id"], model["max_model_len"]) for model in models] == [("a", 128), ("b", 128)]


def test_tokenizer_from_another_folder(start_server, copy_model):
    model = copy_model()
    for file in model.glob("tokenizer*"):
        file.unlink()
    chat(start_server(model, "--tokenizer", TINY_LLAMA))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--version"], r"\Atokenmill \d+\.\d+\.\d+\n\Z"),
        (["--help"], r"serve +Serve a model"),
        (["serve", "model", "-h"], r"(?s)KV cache:.*--block-size N.*Not supported:"),
        (["bench", "latency", "-h"], r"--profile\n +Not supported: PyTorch's profiler"),
        (["serve", "--help=port"], r"--port N\n.*Default: 8000"),
    ],
)
def test_help_and_version(arguments, expected):
    result = run_tokenmill(*arguments)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(expected, result.stdout)


def test_help_writes_the_options_page():
    page = run_tokenmill("serve", "--help=markdown").stdout
    assert page == (ROOT / "docs/options.md").read_text()
