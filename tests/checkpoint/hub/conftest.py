import os
import subprocess
from pathlib import Path

import pytest

from harness import BIN_DIR
from mock_hub import FILES, REPOSITORY, MockHub


class Fetcher:
    """Runs driver.cpp with a home of its own, and none of the developer's variables."""

    def __init__(self, hub, home):
        self.home = home
        self.cache = home / ".cache/huggingface/hub"
        self.variables = {"HOME": home, "HF_ENDPOINT": hub.url}
        self.variables |= {name: os.environ[name] for name in os.environ if "SAN_OPTIONS" in name}
        self.log = ""

    def start(
        self,
        model=REPOSITORY,
        parts="config tokenizer weights",
        revision="",
        download_dir="",
        token="",
        process=None,
        **variables,
    ):
        return subprocess.Popen(
            [BIN_DIR / "hub_driver", model, revision, download_dir, token, *parts.split()],
            env={name: str(value) for name, value in (self.variables | variables).items()},
            cwd=self.home,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | (process or {}),
        )

    def finish(self, process, status=0):
        try:
            output, self.log = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == status, self.log
        return Path(output)

    def __call__(self, *arguments, **settings):
        """The model's folder."""
        return self.finish(self.start(*arguments, **settings))

    def error(self, *arguments, **settings):
        self.finish(self.start(*arguments, **settings), status=1)
        return self.log.splitlines()[-1]


@pytest.fixture
def hub():
    hub = MockHub()
    hub.publish(FILES)
    yield hub
    hub.close()


@pytest.fixture
def fetch(hub, tmp_path):
    return Fetcher(hub, tmp_path)
