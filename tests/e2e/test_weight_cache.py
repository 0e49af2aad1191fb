import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TINY_LLAMA, TOKENMILL, Server, environment, run_tokenmill

MAPPED = "Mapped packed weights"
SAVED = "Saved packed weights"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def answer(model, *arguments, expect, wrapper=()):
    with Server(model, *arguments, wrapper=wrapper) as server:
        server.wait_for_log(expect)
        body = {"prompt": "Once upon a time", "temperature": 0, "logprobs": 1}
        return server.http.post("/v1/completions", json=body).json()["choices"][0]["logprobs"]


def pack(cache, *arguments, model=TINY_LLAMA):
    result = run_tokenmill("compile", model, "--weight-cache-dir", cache, *arguments)
    assert result.returncode == 0, result.stderr


def listing(cache):
    return run_tokenmill("cache", "list", "--weight-cache-dir", cache).stdout


@pytest.mark.parametrize("quantization", ["none", "int8", "mxfp6"])
def test_mapped_weights_give_the_same_bits(cache, quantization):
    arguments = [TINY_LLAMA, "--weight-cache-dir", cache, "-q", quantization]
    eager = answer(*arguments, "--enforce-eager", expect="Serving")
    assert not cache.exists()
    assert answer(*arguments, expect=SAVED) == eager
    assert answer(*arguments, expect=MAPPED) == eager


def flip_byte(data, index):
    changed = bytearray(data)
    changed[index] ^= 0x40
    return changed


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: flip_byte(data, len(data) // 2),
        lambda data: flip_byte(data, -30),
        lambda data: flip_byte(data, -9),
        lambda data: data[: len(data) // 2],
        lambda data: b"",
    ],
    ids=["weight", "index", "footer", "cut", "empty"],
)
def test_a_damaged_file_is_rebuilt(cache, damage):
    pack(cache)
    [file] = cache.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    pack(cache)
    assert file.read_bytes() == whole


@pytest.mark.parametrize("keeps_its_time", [False, True])
def test_changed_weights_are_packed_again(cache, tmp_path, keeps_its_time):
    model = shutil.copytree(TINY_LLAMA, tmp_path / "model")
    weights = next(model.glob("*.safetensors"))
    pack(cache, model=model)
    before = weights.stat()
    data = weights.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    weights.write_bytes(data[:start] + data[start + 4 :] + data[start : start + 4])
    if keeps_its_time:
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    cached = answer(model, "--weight-cache-dir", cache, expect=SAVED)
    assert cached == answer(model, "--enforce-eager", expect="Serving")


def test_the_least_recently_used_file_makes_room(cache):
    pack(cache, "-q", "int8")
    pack(cache, "-q", "none")
    room = sum(file.stat().st_size for file in cache.iterdir())
    pack(cache, "-q", "int8")
    pack(cache, "-q", "mxfp6", "--weight-cache-bytes", room)
    assert [line.split(", ")[1] for line in listing(cache).splitlines()[:-1]] == ["mxfp6", "int8"]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(cache, tmp_path):
    wanted = answer(TINY_LLAMA, "--enforce-eager", expect="Serving")
    (tmp_path / "file").touch()
    full_disk = ["bash", "-c", 'trap "" XFSZ; ulimit -f 16; exec "$@"', "bash"]
    for arguments, wrapper in [
        (["--weight-cache-dir", tmp_path / "file/cache"], ()),
        (["--weight-cache-dir", cache, "--weight-cache-bytes", "1k"], ()),
        (["--weight-cache-dir", cache], full_disk),
    ]:
        assert answer(TINY_LLAMA, *arguments, expect="in memory only", wrapper=wrapper) == wanted
    assert list(cache.iterdir()) == []


def test_compile_fails_if_it_cannot_save(cache):
    result = run_tokenmill(
        "compile", TINY_LLAMA, "--weight-cache-dir", cache, "--weight-cache-bytes", "1k"
    )
    assert result.returncode == 1
    assert "--weight-cache-bytes" in result.stderr


def test_what_a_killed_writer_leaves_is_never_used_and_is_cleared_away(cache):
    # The kernel kills the process at the write that passes this size.
    limits = ["prlimit", "--fsize=16384", "--core=0"]
    command = [*limits, TOKENMILL, "compile", TINY_LLAMA, "--weight-cache-dir", cache]
    killed = subprocess.run(command, env=environment(), capture_output=True, timeout=120)
    assert killed.returncode == -signal.SIGXFSZ
    assert [file.suffix for file in cache.iterdir()] == [".weights-partial"]

    packed = answer(TINY_LLAMA, "--weight-cache-dir", cache, expect=SAVED)
    assert packed == answer(TINY_LLAMA, "--enforce-eager", expect="Serving")
    assert [file.suffix for file in cache.iterdir()] == [".weights"]


def test_several_writers_leave_one_whole_file(cache):
    with ThreadPoolExecutor() as threads:
        list(threads.map(pack, [cache] * 4))
    assert len(list(cache.iterdir())) == 1
    assert answer(TINY_LLAMA, "--weight-cache-dir", cache, expect=MAPPED)["tokens"]


def test_clear_removes_only_our_files_and_spares_a_running_server(cache, start_server):
    pack(cache)
    (cache / "notes.txt").write_text("mine")
    (cache / "0.weights.killed.weights-partial").write_text("left by a killed writer")
    server = start_server(TINY_LLAMA, "--weight-cache-dir", cache)
    assert str(TINY_LLAMA) in listing(cache)
    assert run_tokenmill("cache", "clear", "--weight-cache-dir", cache).returncode == 0
    assert [file.name for file in cache.iterdir()] == ["notes.txt"]
    assert server.http.post("/v1/completions", json={"prompt": "a"}).status_code == 200
