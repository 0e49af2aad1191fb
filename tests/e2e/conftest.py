import pytest

from agents import scripted_server


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    """A server whose model reasons, speaks and calls two tools, whatever it is asked."""
    with scripted_server(tmp_path_factory.mktemp("scripted")) as running:
        yield running
