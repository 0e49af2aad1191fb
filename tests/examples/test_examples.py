"""Runs each script of examples/ as a user would, on real weights where the text matters."""

import json
import os
import re
import subprocess
import sys

import pytest

from harness import BIN_DIR, ROOT, SMOLLM, TINY_LLAMA, Server, environment

EXAMPLES = ROOT / "examples"
INSTALLED = {"PATH": f"{BIN_DIR}:{os.environ['PATH']}", "PYTHONPATH": BIN_DIR.parent / "python"}


def attempt(name, *arguments, **env):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    env = environment(INSTALLED | env)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)


def run(name, *arguments, **env):
    result = attempt(name, *arguments, **env)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def ask():
    """Runs a client against a server that start_server.sh has started as the README says."""
    readme = (EXAMPLES / "README.md").read_text()
    flags = re.search(r"--chat-template .*", readme)[0].split()
    # The harness names the program, which the script finds by itself.
    script = ("bash", "-c", 'exec "$0" "${@:2}"', EXAMPLES / "start_server.sh")
    arguments = (SMOLLM, *flags, "--max-model-len", 1024, "--api-key", "sesame")
    with Server(*arguments, wrapper=script, command=(), env=INSTALLED) as server:
        yield lambda name: run(name, OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="sesame")
        assert server.stop() == 0


def test_every_script_has_a_test():
    source = (ROOT / "tests/examples/test_examples.py").read_text()
    for path in [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*.sh")]:
        assert f'"{path.name}"' in source


def test_offline():
    printed = run("offline.py", SMOLLM)
    assert "Paris" in printed
    assert "Rome" in printed


def test_chat(ask):
    assert re.search(r"Paris.*> Which river.*Seine", ask("chat.py"), re.DOTALL)


def test_streaming(ask):
    assert re.fullmatch(r".+\n\[\d+ tokens]\n", ask("streaming.py"), re.DOTALL)


def test_tools(ask):
    call, answer = ask("tools.py").split("\n", 1)
    assert re.fullmatch(r'get_temperature\(\{"city": ?"Oslo"}\) = 4 degrees Celsius', call)
    assert answer.strip()


def test_json_output(ask):
    assert ask("json_output.py").startswith("City(name='Paris', continent=")


@pytest.mark.parametrize(
    ("name", "flags", "key"),
    [
        ("benchmark_throughput.py", "--backend vllm --num-prompts 2", "tokens_per_second"),
        (
            "benchmark_latency.py",
            "--batch-size 2 --num-iters-warmup 0 --num-iters 1",
            "avg_latency",
        ),
    ],
)
def test_a_benchmark_takes_the_flags_of_vllms_script(name, flags, key, tmp_path):
    shared = "--input-len 8 --output-len 4 --tensor-parallel-size 1 --dtype bfloat16"
    result = tmp_path / "result.json"
    run(name, "--model", TINY_LLAMA, *flags.split(), *shared.split(), "--output-json", result)
    assert json.loads(result.read_text())[key] > 0

    assert attempt(name, "--no-such-flag").returncode == 2
    assert "tokenmill is not on PATH" in attempt(name, PATH=tmp_path).stderr
