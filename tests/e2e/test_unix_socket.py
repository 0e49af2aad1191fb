"""--uds: the socket file's life, from a stale one to the clean-up."""

import os
import signal
import stat
import subprocess

import pytest

from api_client import COMPLETIONS
from harness import TINY_LLAMA, run_tokenmill


@pytest.fixture
def path(tmp_path_factory):
    """Short, because a socket's path is limited."""
    return tmp_path_factory.mktemp("uds") / "s"


@pytest.fixture
def start_loading(start_server, copy_model):
    """Starts a server that never gets past reading config.json, which is a pipe."""

    def start(path):
        config = copy_model() / "config.json"
        config.unlink()
        os.mkfifo(config)
        server = start_server(config.parent, uds=path, wait=False)
        server.wait_for_log("is loading")
        return server

    return start


def refusal(path, *flags, model=TINY_LLAMA):
    result = run_tokenmill("serve", model, "--uds", path, *flags)
    assert result.returncode != 0
    return result.stderr


def test_the_file_of_a_killed_server_is_taken_over_and_then_removed(start_server, path):
    killed = start_server(TINY_LLAMA, uds=path)
    killed.process.kill()
    killed.process.wait()
    assert path.is_socket()
    server = start_server(TINY_LLAMA, uds=path)
    command = ["curl", "-fsS", "--unix-socket", path, "http://localhost" + COMPLETIONS]
    assert b"text_completion" in subprocess.check_output([*command, "--json", '{"prompt": "Hi"}'])
    assert server.stop() == 0
    assert not path.exists()


def test_the_file_of_a_live_server_is_left_alone(start_server, path):
    server = start_server(TINY_LLAMA, uds=path)
    assert "another server is using it" in refusal(path)
    assert server.http.get("/health").status_code == 200
    assert path.is_socket()


def test_a_loading_server_holds_its_file_until_a_signal(start_loading, path):
    server = start_loading(path)
    assert "another server is using it" in refusal(path)
    assert server.stop() == 0
    assert not path.exists()


def test_a_second_signal_and_a_failed_start_remove_the_file(start_server, path):
    server = start_server(TINY_LLAMA, "--shutdown-delay", 600, uds=path)
    server.process.terminate()
    server.wait_for_log("a second signal")
    assert server.stop() == 128 + signal.SIGTERM
    assert not path.exists()
    assert "/absent" in refusal(path, model="/absent")
    assert not path.exists()


def test_a_successors_file_is_not_removed(start_server, path):
    old = start_server(TINY_LLAMA, uds=path)
    path.unlink()
    start_server(TINY_LLAMA, uds=path)
    assert old.stop() == 0
    assert path.is_socket()


@pytest.mark.parametrize(("flags", "mode"), [([], 0o750), (["--uds-mode", "0666"], 0o666)])
def test_permissions(start_server, path, flags, mode):
    start_server(TINY_LLAMA, *flags, uds=path, wrapper=["sh", "-c", 'umask 027; exec "$@"', "sh"])
    assert stat.S_IMODE(path.stat().st_mode) == mode


def test_bad_paths_and_modes(path):
    assert "its folder does not exist" in refusal(path / "absent")
    assert "longer than 107 bytes" in refusal(path.with_name("s" * 108))
    assert "--uds-mode must be octal" in refusal(path, "--uds-mode", 680)
    path.write_text("precious")
    assert "it exists and is not a socket" in refusal(path)
    assert path.read_text() == "precious"
