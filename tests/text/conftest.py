import json
import shutil
import subprocess

import pytest
from huggingface_hub import hf_hub_download

from harness import BIN_DIR, ROOT, SMOLLM

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]


@pytest.fixture(scope="module")
def ask():
    """Sends one request to driver.cpp. Its errors are raised as ValueError."""
    pipe = subprocess.PIPE
    with subprocess.Popen([BIN_DIR / "text_driver"], stdin=pipe, stdout=pipe) as driver:

        def ask(action, **request):
            driver.stdin.write(json.dumps({"action": action, **request}, default=str).encode())
            driver.stdin.write(b"\n")
            driver.stdin.flush()
            reply = json.loads(driver.stdout.readline())
            if "error" in reply:
                raise ValueError(reply["error"])
            return reply["result"]

        yield ask
    assert driver.returncode == 0


@pytest.fixture(scope="session")
def smollm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smollm")
    for name in ["config.json", *TOKENIZER_FILES]:
        shutil.copy(hf_hub_download(SMOLLM, name), folder)
    return folder


@pytest.fixture(scope="session")
def llama2():
    return ROOT / "tests/fixtures/tokenizers/llama2"


@pytest.fixture(scope="session")
def edited(tmp_path_factory):
    """Copies a folder and replaces top-level entries of its JSON files, named without .json."""

    def edited(original, **changes):
        folder = shutil.copytree(original, tmp_path_factory.mktemp("edited") / "model")
        for name, entries in changes.items():
            path = folder / f"{name}.json"
            old = json.loads(path.read_bytes()) if path.exists() else {}
            path.write_text(json.dumps(old | entries))
        return folder

    return edited
