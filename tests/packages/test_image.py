"""The image's entry point and build context. scripts/check_packages builds the image itself."""

import os
import re
import subprocess

import pytest

from harness import ROOT, TOKENMILL, run_tokenmill
from packages.image import copy_context, instructions


@pytest.fixture
def start(tmp_path):
    """Returns what the entry point ends up running."""
    (tmp_path / "bin").mkdir()
    for name in ("tokenmill", "vllm", "chat"):
        real = f'[ "$2" != --help ] || exec "{TOKENMILL}" "$@"\n' if name == "tokenmill" else ""
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\n{real}printf "%s\\n" {name} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "my model").mkdir()
    (tmp_path / "a.gguf").touch(0o755)  # As on a volume from Windows.

    def run(*arguments):
        command = [ROOT / "deploy/entrypoint.sh", *arguments]
        env = {"PATH": f"{tmp_path}/bin:{os.defpath}"}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()

    return run


def test_flags_and_commands_go_to_tokenmill(start):
    commands = re.findall(r"(?m)^  ([a-z-]+)  ", run_tokenmill("--help").stdout)
    assert {"serve", "chat"} < set(commands)
    for first in [*commands, "--model"]:
        assert start(first, "a b", "") == ["tokenmill", first, "a b", ""]
    assert start() == ["tokenmill"]


def test_another_program_is_run(start):
    assert start("vllm", "serve", "a b") == ["vllm", "serve", "a b"]
    assert start("bin/vllm", "serve") == ["vllm", "serve"]


@pytest.mark.parametrize("model", ["gpt2", "Qwen/Qwen3-8B", "./my model", "./a.gguf", "/no/such"])
def test_a_model_is_served(start, model):
    assert start(model, "--port", "1") == ["tokenmill", "serve", model, "--port", "1"]


def test_the_context_holds_all_that_the_build_reads(tmp_path):
    context = copy_context(ROOT, tmp_path / "context")
    assert not {".git", "build", "dist", "tests"} & set(os.listdir(context))
    for keyword, options, rest in instructions(ROOT / "deploy/Dockerfile"):
        if keyword == "COPY" and "from" not in dict(options):
            assert (context / rest.split()[0]).exists()
    configure = ["cmake", "-S", context, "-B", tmp_path / "build", "-G", "Ninja"]
    subprocess.run([*configure, "-DTOKENMILL_BUILD_TESTS=OFF"], check=True)
    subprocess.run(["ninja", "-C", tmp_path / "build", "-n", "tokenmill"], check=True)
