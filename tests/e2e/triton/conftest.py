import contextlib
import json

import pytest

from harness import ROOT
from triton_harness import LONG_CONTEXT, NO_DRAFTS, Triton, write_model

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    """One server with a model of each kind, shared by the tests that change nothing."""
    repository = tmp_path_factory.mktemp("repository")
    write_model(repository, "tiny", max_model_len=256, **NO_DRAFTS)
    write_model(repository, "long", **LONG_CONTEXT)
    write_model(repository, "eyes", model=FIXTURES / "vision/tiny-idefics3", max_model_len=200)
    write_model(repository, "vectors", runner="pooling", convert="embed")
    file = write_model(repository, "tuned", enable_lora="true")
    adapters = {"poet": str(FIXTURES / "adapters/llama-all")}
    file.with_name("multi_lora.json").write_text(json.dumps(adapters))
    with Triton(repository) as server:
        yield server


@pytest.fixture
def start_triton(tmp_path):
    """Serves `tmp_path` with these flags, until the test ends."""
    with contextlib.ExitStack() as servers:

        def start(*flags, **settings):
            server = Triton(tmp_path, *flags, **settings)
            servers.callback(lambda: print(server.log))  # pytest shows it if the test failed.
            return servers.enter_context(server)

        yield start
