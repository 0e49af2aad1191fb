import tempfile

import pytest

from harness import TINY_LLAMA, Server
from ranks import answers_at_once, two_hosts


@pytest.fixture(scope="session")
def expected():
    """What the tiny Llama answers in one process."""
    with Server(TINY_LLAMA) as server:
        return answers_at_once(server)


@pytest.fixture
def hosts():
    with two_hosts() as made:
        yield made


@pytest.fixture
def short_folder():
    """For sockets, whose paths have a small limit."""
    with tempfile.TemporaryDirectory(prefix="tm") as folder:
        yield folder
