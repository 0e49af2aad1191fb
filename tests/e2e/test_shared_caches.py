"""Caches on a volume that users share, and that servers may die on or fill at once."""

import contextlib
import stat
import subprocess

import pytest

from api_client import complete
from harness import TINY_LLAMA, TOKENMILL, environment, run_tokenmill, wait_until
from mock_hub import REPOSITORY, WEIGHTS, MockHub, contents

HALF = (TINY_LLAMA / WEIGHTS).stat().st_size // 2


@pytest.fixture
def hub():
    with contextlib.closing(MockHub()) as hub:
        hub.publish(contents(TINY_LLAMA))
        yield hub


@pytest.fixture
def places(hub, tmp_path):
    return {
        "HF_ENDPOINT": hub.url,
        "HF_HUB_OFFLINE": None,
        "HF_HUB_DOWNLOAD_TIMEOUT": 600,
        "HF_HUB_CACHE": tmp_path / "a/hub",
        "TOKENMILL_WEIGHT_CACHE_DIR": tmp_path / "b/packed",
    }


@pytest.fixture
def halfway(hub, places, start_server):
    """A server whose download of the weights has come to a stop in the middle."""
    hub.faults[WEIGHTS] = ["stall"]
    server = start_server(REPOSITORY, env=places, wait=False)
    wait_until(lambda: hub.transfers(WEIGHTS), "the download")
    (partial,) = places["HF_HUB_CACHE"].rglob("*.incomplete")
    wait_until(lambda: partial.stat().st_size == HALF, "half of the weights")
    return server


def answer(server):
    return complete(server, "Hello", logprobs=1)


def test_a_killed_download_is_never_served_and_is_resumed(
    hub, places, halfway, start_server, tiny_server
):
    halfway.process.kill()
    halfway.process.wait()
    offline = run_tokenmill("compile", REPOSITORY, env=places | {"HF_HUB_OFFLINE": 1})
    assert offline.returncode == 1
    assert f"{WEIGHTS} of {REPOSITORY} is not in the cache" in offline.stderr
    assert answer(start_server(REPOSITORY, env=places)) == answer(tiny_server)
    assert hub.transfers(WEIGHTS) == [0, HALF]


def test_servers_that_wait_for_a_download_take_it_over_when_its_owner_is_killed(
    hub, places, halfway, start_server, tiny_server
):
    waiting = [start_server(REPOSITORY, env=places, wait=False) for _ in range(2)]
    for server in waiting:
        server.wait_for_log("Waiting for another download")
    halfway.process.kill()
    for server in waiting:
        server.wait_until_healthy()
        assert answer(server) == answer(tiny_server)
    assert hub.transfers(WEIGHTS) == [0, HALF]


@pytest.mark.parametrize(
    ("volume_mode", "folder_mode", "file_mode"),
    [(0o777, 0o777, 0o666), (0o2770, 0o2775, 0o664), (0o755, 0o755, 0o644), (0o1777, 0o755, 0o644)],
    ids=["all", "group", "private", "sticky"],
)
def test_what_is_created_is_as_writable_as_the_volume(
    tmp_path, places, volume_mode, folder_mode, file_mode
):
    tmp_path.chmod(volume_mode)
    command = [TOKENMILL, "compile", REPOSITORY]
    subprocess.run(command, env=environment(places), umask=0o22, check=True, timeout=120)

    def modes(paths):
        return {stat.S_IMODE(path.stat().st_mode) for path in paths}

    assert modes(path for path in tmp_path.rglob("*") if path.is_dir()) == {folder_mode}
    assert modes(tmp_path.rglob("*.weights")) == modes(tmp_path.rglob("blobs/*")) == {file_mode}
