"""A start that cannot succeed ends with one message that names the cause."""

import socket

import pytest

from harness import TINY_LLAMA, run_tokenmill


def expect_failure(result, status, *causes):
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    [message] = [line for line in result.stderr.splitlines() if "error" in line]
    assert message.startswith("tokenmill: error: ")
    for cause in causes:
        assert cause in message


def serve(model, *arguments, env=None):
    return run_tokenmill("serve", model, "--host", "127.0.0.1", "--port", 0, *arguments, env=env)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--max-modle-len 9", "did you mean --max-model-len?"),
        ("--hsot x", "did you mean --host?"),
        ("--max-model-len many", "--max-model-len must be a whole number"),
        ("--port 65536", "--port must be at most 65535"),
        ("--block-size 512", "--block-size must be at most 256"),
        ("--gpu-memory-utilization 90", "--gpu-memory-utilization must be at most 1"),
        ("--dtype", "--dtype needs a value"),
        ("--config absent.yaml", "absent.yaml"),
        ("--data-parallel-size 4", "--data-parallel-size 4"),
        ("--quantization int3", "--quantization int3 is not supported"),
        ("--enable-auto-tool-choice", "--tool-call-parser"),
        ("--load-format tensorizer", "--load-format"),
    ],
)
def test_bad_flag(arguments, cause):
    expect_failure(serve(TINY_LLAMA, *arguments.split()), 2, cause)


@pytest.mark.parametrize(
    "line",
    [
        "reasoning-parser: qwen9",
        "ssl_certfile: /absent.pem",
        "chat-template: /absent.jinja",
        "tokenizer: /absent",
        "max_model_len: 5000",
    ],
)
def test_a_value_that_fails_while_loading_is_traced_to_its_line(tmp_path, line):
    config = tmp_path / "options.yaml"
    config.write_text(f"model: {TINY_LLAMA}\n{line}\nhost: 127.0.0.1\nport: 0\n")
    expect_failure(run_tokenmill("serve", "--config", config), 1, f"is set in {config}, line 2)")


@pytest.mark.parametrize("rest", ['"chat\napi-key: k\n', "'chat\napi-key: k", '\n  - "chat\r\n '])
def test_an_open_quotation_does_not_swallow_the_rest_of_a_config_file(tmp_path, rest):
    config = tmp_path / "options.yaml"
    config.write_text(f"model: /absent\nserved-model-name: {rest}")
    result = run_tokenmill("serve", "--config", config, "--host", "127.0.0.1", "--port", 0)
    expect_failure(result, 2, f"{config}, line 2: invalid YAML: a quotation mark is not closed")


def test_missing_command_or_model():
    expect_failure(run_tokenmill("srve"), 2, "unknown command 'srve'; did you mean serve?")
    expect_failure(run_tokenmill("serve"), 2, "no model is given")
    assert run_tokenmill().returncode == 2


@pytest.mark.parametrize(
    ("name", "value", "status", "cause"),
    [
        ("OMP_NUM_THREADS", "many", 2, "OMP_NUM_THREADS"),
        ("VLLM_CPU_OMP_THREADS_BIND", "3-1", 1, "VLLM_CPU_OMP_THREADS_BIND"),
        ("TOKENMILL_ISA", "mmx", 1, "mmx"),
    ],
)
def test_bad_variable(name, value, status, cause):
    expect_failure(serve(TINY_LLAMA, env={name: value}), status, cause)


def test_missing_model(tmp_path):
    offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path}
    expect_failure(serve(tmp_path / "absent", env=offline), 1, "absent")
    expect_failure(serve("nobody/nothing", env=offline), 1, "nobody/nothing", "HF_HUB_OFFLINE")


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_missing_or_cut_off_file(copy_model, name, kept):
    file = copy_model() / name
    if kept is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    expect_failure(serve(file.parent), 1, name)


def test_unsupported_model_is_refused_before_its_weights_are_needed(copy_model):
    model = copy_model(architectures=["MambaForCausalLM"], model_type="mamba")
    (model / "model.safetensors").unlink()
    expect_failure(serve(model), 1, "MambaForCausalLM")


def test_context_longer_than_the_models(start_server):
    expect_failure(serve(TINY_LLAMA, "--max-model-len", 5000), 1, "5000", "4096")
    server = start_server(
        TINY_LLAMA, "--max-model-len", 5000, env={"VLLM_ALLOW_LONG_MAX_MODEL_LEN": 1}
    )
    assert server.http.get("/v1/models").json()["data"][0]["max_model_len"] == 5000


def test_context_longer_than_the_cache():
    result = serve(TINY_LLAMA, "--max-model-len", 512, "--num-gpu-blocks-override", 8)
    expect_failure(result, 1, "--max-model-len 512", "128 tokens")


def test_taken_port_is_found_before_the_model_is_read():
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        expect_failure(serve("/absent", "--port", port), 1, str(port), "in use")
