"""Downloads over connections that misbehave."""

import fcntl
import os
import pty
import resource
import signal
import ssl
import subprocess
import time

import pytest

from mock_hub import FILES, WEIGHTS, MockHub, contents, etag_of

SIZE = len(FILES[WEIGHTS])
ETAG = etag_of(WEIGHTS, FILES[WEIGHTS])


def blob(fetch, suffix=""):
    return fetch.cache / f"models--mill--flour/blobs/{ETAG}{suffix}"


@pytest.mark.parametrize(
    ("faults", "offsets"),
    [
        (["cut"], [0, SIZE // 2]),
        (["stall"], [0, SIZE // 2]),
        (["cut"] * 6, [SIZE - (SIZE >> cuts) for cuts in range(7)]),
        (["cut", "no resume"], [0, SIZE // 2]),
        (["cut", 416], [0, SIZE // 2, 0]),
        ([503, 429], [0, 0, 0]),
        ([403], [0, 0]),
        (["damage"], [0, 0]),
        (["excess"], [0, 0]),
    ],
    ids=str,
)
def test_recovers(hub, fetch, faults, offsets):
    hub.faults[WEIGHTS] = list(faults)
    assert contents(fetch(HF_HUB_DOWNLOAD_TIMEOUT=1 if "stall" in faults else 30)) == FILES
    assert hub.transfers(WEIGHTS) == offsets
    assert not blob(fetch, ".incomplete").exists()


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_a_damaged_file_never_enters_the_cache(hub, fetch, name):
    hub.faults[name] = ["damage"] * 2
    assert f"{name} arrived damaged twice" in fetch.error()
    assert list(fetch.cache.rglob(etag_of(name, FILES[name]))) == []
    assert contents(fetch()) == FILES


def test_gives_up_and_resumes_on_the_next_run(hub, fetch):
    hub.faults[WEIGHTS] = ["cut", *[500] * 4]
    assert "cannot download model.safetensors after 5 tries: HTTP 500" in fetch.error()
    assert contents(fetch()) == FILES
    assert hub.transfers(WEIGHTS)[-1] == SIZE // 2
    assert "Resuming model.safetensors at 1.0 MB of 2.1 MB" in fetch.log


@pytest.mark.parametrize(
    ("left", "offsets"),
    [(FILES[WEIGHTS], []), (b"wrong", [5, 0]), (bytes(SIZE + 1), [0])],
    ids=["whole", "wrong", "too long"],
)
def test_what_an_earlier_run_left(hub, fetch, left, offsets):
    fetch(parts="config")
    blob(fetch, ".incomplete").write_bytes(left)
    assert contents(fetch()) == FILES
    assert hub.transfers(WEIGHTS) == offsets


def test_an_unreachable_hub(hub, fetch):
    hub.is_hanging = True
    assert f"cannot reach {hub.url} for mill/flour" in fetch.error(HF_HUB_ETAG_TIMEOUT=0.05)


def test_stays_on_one_commit_while_the_branch_moves_and_waits_for_the_lock(hub, fetch):
    lock_path = fetch.cache / f".locks/models--mill--flour/{ETAG}.lock"
    lock_path.parent.mkdir(parents=True)
    with lock_path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = [fetch.start(parts="weights config tokenizer") for _ in range(3)]
        for process in waiting:
            assert "Waiting for another download" in process.stderr.readline()
        hub.publish(dict.fromkeys(FILES, b"newer"))
        time.sleep(0.2)
        assert hub.transfers(WEIGHTS) == []
    for process in waiting:
        assert contents(fetch.finish(process)) == FILES
    assert hub.transfers(WEIGHTS) == [0]


def test_a_disk_that_is_too_small(hub, fetch):
    hub.overrides["X-Linked-Size"] = 2**60
    assert "not enough disk space for model.safetensors" in fetch.error()
    assert hub.transfers(WEIGHTS) == []


def test_a_write_that_fails_midway(hub, fetch):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert f"cannot write {blob(fetch)}" in fetch.error(process={"preexec_fn": limit_file_size})
    assert contents(fetch()) == FILES
    assert hub.transfers(WEIGHTS) == [0, 1000]


@pytest.mark.parametrize("header", ["ETag", "X-Repo-Commit"])
def test_headers_cannot_name_files_outside_the_cache(hub, fetch, header):
    hub.is_mirror = True
    hub.overrides[header] = "../../out"
    assert "does not answer as a Hugging Face Hub does" in fetch.error()
    assert not fetch.cache.exists()


def test_redirects_that_lead_nowhere(hub, fetch):
    hub.refusal = (307, {"Location": "config.json"})
    assert "redirects too many times" in fetch.error()
    hub.refusal = (307, {"Location": (fetch.home / "private").as_uri()})
    assert "an address that is not HTTP" in fetch.error()


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxies(hub, fetch, variable):
    # The mock also answers requests for a full URL, and so stands in for the proxy.
    empty = MockHub()
    try:
        hub.is_mirror = True
        settings = {"HF_ENDPOINT": empty.url, variable: hub.url}
        assert "has no branch" in fetch.error(**settings, NO_PROXY="127.0.0.1")
        assert contents(fetch(**settings)) == FILES
        assert len(empty.requests) == 1
    finally:
        empty.close()


def test_certificates(fetch):
    certificate, key = fetch.home / "certificate.pem", fetch.home / "key.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub = MockHub(tls)
    try:
        hub.publish(FILES)
        fetch.variables["HF_ENDPOINT"] = hub.url
        assert "Set SSL_CERT_FILE" in fetch.error()
        assert "cannot open typo.pem" in fetch.error(SSL_CERT_FILE="typo.pem")
        for variable in ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]:
            assert contents(fetch(download_dir=variable, **{variable: certificate})) == FILES
    finally:
        hub.close()


def test_progress_is_a_bar_only_on_a_terminal(fetch):
    fetch(download_dir="piped")
    assert "Downloading model.safetensors (2.1 MB)" in fetch.log
    assert "#" not in fetch.log

    screen, terminal = pty.openpty()
    fetch(process={"stderr": terminal})
    shown = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert "\rmodel.safetensors [####################] 100% of 2.1 MB" in shown
