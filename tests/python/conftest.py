import os
import subprocess
import sys
import sysconfig
import textwrap
import venv

import pytest

from api_client import NO_SPECULATION
from harness import BIN_DIR, ROOT, TINY_LLAMA, environment

# The build folder holds the package: the native module, and links to the rest.
PACKAGE_PATH = BIN_DIR.parent / "python"
sys.path.insert(0, str(PACKAGE_PATH))

from tokenmill import LLM  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def _clean_environment():
    """Models in this process get the variables that the tests' servers get."""
    wanted = environment()
    with pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - wanted.keys():
            patch.delenv(name)
        for name, value in wanted.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module")
def llm():
    with LLM(TINY_LLAMA, max_model_len=128) as llm:
        yield llm


@pytest.fixture
def endless(monkeypatch):
    """The keywords of a model on which `api_client.ENDLESS` runs for longer than any test waits."""
    monkeypatch.setenv("VLLM_ALLOW_LONG_MAX_MODEL_LEN", "1")
    return {
        "model": str(TINY_LLAMA),
        "max_model_len": 400_000,
        "speculative_config": NO_SPECULATION[1],
    }


class Installation:
    """A new virtual environment that sees the built package, and has tokenmill-vllm installed."""

    def __init__(self, folder, wheel):
        venv.create(folder, symlinks=True)
        self.bin = folder / "bin"
        self.python = self.bin / "python"
        (self.site,) = folder.glob("lib/*/site-packages")
        pip = [sys.executable, "-m", "pip", "--python", self.python, "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", "--no-index", "--no-deps", wheel], check=True)
        (self.site / "others.pth").write_text(f"{PACKAGE_PATH}\n{sysconfig.get_path('purelib')}\n")

    def attempt(self, program, *arguments, env=None):
        return subprocess.run(
            [self.bin / program, *map(str, arguments)],
            env=environment({"PYTHONPATH": None} | (env or {})),
            cwd=self.bin.parent,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def run(self, source, *arguments, env=None):
        """Runs `source` as a script's file, and returns what it printed."""
        script = self.bin.parent / "script.py"
        script.write_text(textwrap.dedent(source))
        result = self.attempt("python", script, *arguments, env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT / "python/compat", check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    return Installation(folder / "venv", wheel)
