"""Users who share a volume can each write the caches on it."""

import stat
import subprocess

import pytest

from harness import TINY_LLAMA, TOKENMILL, environment
from mock_hub import REPOSITORY, MockHub, contents


@pytest.mark.parametrize(
    ("volume_mode", "folder_mode", "file_mode"),
    [(0o777, 0o777, 0o666), (0o2770, 0o2775, 0o664), (0o755, 0o755, 0o644), (0o1777, 0o755, 0o644)],
    ids=["all", "group", "private", "sticky"],
)
def test_what_is_created_is_as_writable_as_the_volume(
    tmp_path, volume_mode, folder_mode, file_mode
):
    tmp_path.chmod(volume_mode)
    hub = MockHub()
    hub.publish(contents(TINY_LLAMA))
    places = {
        "HF_HUB_CACHE": tmp_path / "a/hub",
        "TOKENMILL_WEIGHT_CACHE_DIR": tmp_path / "b/packed",
    }
    env = environment(places | {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": None})
    try:
        subprocess.run(
            [TOKENMILL, "compile", REPOSITORY], env=env, umask=0o22, check=True, timeout=120
        )
    finally:
        hub.close()

    def modes(paths):
        return {stat.S_IMODE(path.stat().st_mode) for path in paths}

    assert modes(path for path in tmp_path.rglob("*") if path.is_dir()) == {folder_mode}
    assert modes(tmp_path.rglob("*.weights")) == modes(tmp_path.rglob("blobs/*")) == {file_mode}
