import contextlib
import json
import os
import shutil

import pytest

from harness import TINY_LLAMA, Server

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["TRANSFORMERS_NO_ADVISORY_WARNINGS"] = "1"
# Clients must reach the servers under test directly, also behind a proxy.
os.environ["no_proxy"] = ",".join(
    filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), "127.0.0.1,localhost"])
)


@pytest.fixture
def start_server():
    """Takes the arguments of `harness.Server`. Its servers stop when the test ends."""
    with contextlib.ExitStack() as servers:

        def start(*arguments, **settings):
            server = Server(*arguments, **settings)
            servers.callback(lambda: print(server.log))  # pytest shows it if the test failed.
            return servers.enter_context(server)

        yield start


@pytest.fixture
def copy_model(tmp_path):
    """Copies the tiny Llama. Keywords replace keys of its config.json."""

    def copy(**changes):
        folder = shutil.copytree(TINY_LLAMA, tmp_path / "model")
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))
        return folder

    return copy


@pytest.fixture(scope="session")
def tiny_server():
    """The tiny Llama, served as "tiny" and shared by all tests.

    Drafts are off, because their lengths follow the clock and change how a stream is chunked.
    """
    no_drafts = ("--speculative-config.num_speculative_tokens", 0)
    with Server(TINY_LLAMA, "--served-model-name", "tiny", *no_drafts) as server:
        yield server


def pytest_sessionfinish(session):
    """A skipped test checks nothing, so it fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter.stats.get("skipped") and session.exitstatus == pytest.ExitCode.OK:
        reporter.write_line("\nA test was skipped, which fails the run.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
